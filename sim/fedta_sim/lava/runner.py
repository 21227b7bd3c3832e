"""Running netx files in Lava, and lining its output up with the input."""

import json
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TypeVar

import numpy as np

from fedta_export.netx import copy_for_lava, read_netx
from fedta_hardware import InputError, IntegerNetwork
from fedta_hardware.target import FORMATS
from fedta_sim.frames import Frames
from fedta_sim.lava.install import require_chip_extension
from fedta_sim.lava.process import run_worker
from fedta_sim.simulator import as_input, reset_interval, with_lead
from fedta_sim.trace import Trace

PIECE_VALUES = 1 << 27  # steps times channels in one run of Lava, which holds its input densely
WORKER_PIECES = 16  # Lava leaves files open, so a process does only so many
Outcome = TypeVar("Outcome")


@dataclass(frozen=True, eq=False)
class LavaJob:
    """A netx file, and the samples to run through it in Lava."""

    path: Path
    network: IntegerNetwork  # as read from `path`
    frames: Frames
    back_to_back: bool = False  # leave the delay buffers uncleared, as the chip must


@dataclass(frozen=True, eq=False)
class _Piece:
    """One run of Lava. The first `lead` samples only fill the delay buffers."""

    job: LavaJob
    interval: int
    lead: int


def run_lava(path: str | PathLike[str], frames: Frames) -> Trace:
    """Run the samples, each from rest, through stock netx on Lava's fixed-point CPU model."""
    return run_jobs([LavaJob(Path(path), read_netx(path), frames)])[0]


def run_jobs(jobs: Sequence[LavaJob]) -> list[Trace]:
    """Run the jobs on Lava's CPU model, and return a trace for each. They share one start, which takes seconds."""
    return [Trace.concatenate(traces) for traces in _run(jobs, _read_trace, chip=False)]


def run_on_chip(job: LavaJob) -> tuple[Frames, dict[str, float]]:
    """Run a job on Loihi 2, and return `Trace.output_steps` and the profiler's energy and time per sample.

    Both figures include the time steps between samples. No hidden layer is read.
    """
    require_chip_extension()
    if not job.network.layers[0].latency:
        raise InputError("an input layer's neurons cannot be fed on a chip. Export the layers after it.")
    if job.network.layers[-1].geometry and job.network.layers[-1].neuron.fires:
        raise InputError("a last layer that is a conv and fires cannot be read on a chip. End with a dense layer.")

    def read(piece: _Piece, folder: Path) -> tuple[Frames, dict[str, float], int]:
        last = len(job.network.layers) - 1
        name = f"spikes-{last}.npy" if job.network.layers[-1].neuron.fires else "readout.npy"
        profile = json.loads((folder / "profile.json").read_bytes())
        return _read_steps(piece, folder / name, last), profile, len(piece.job.frames)

    outputs, profiles, samples = zip(
        *_run([replace(job, back_to_back=job.network.resets)], read, chip=True)[0], strict=True
    )
    means = {name: sum(profile[name] for profile in profiles) / sum(samples) for name in profiles[0]}
    return Frames.concatenate(outputs), means


def _run(jobs: Sequence[LavaJob], read: Callable[[_Piece, Path], Outcome], chip: bool) -> list[list[Outcome]]:
    """Run the jobs, and return what `read` finds in the folder of each of their pieces."""
    divided = [_pieces(job) for job in jobs]
    pieces, outcomes = [piece for job_pieces in divided for piece in job_pieces], dict[_Piece, Outcome]()
    for start in range(0, len(pieces), WORKER_PIECES):
        with tempfile.TemporaryDirectory(prefix="fedta-lava-", ignore_cleanup_errors=True) as name:
            folders = {piece: Path(name, str(n)) for n, piece in enumerate(pieces[start : start + WORKER_PIECES])}
            for piece, folder in folders.items():
                _write(piece, folder, chip)
            run_worker(list(folders.values()), sum(map(_time_limit_seconds, folders)) * (10 if chip else 1))
            outcomes |= {piece: read(piece, folder) for piece, folder in folders.items()}
    return [[outcomes[piece] for piece in job_pieces] for job_pieces in divided]


def _pieces(job: LavaJob) -> list[_Piece]:
    """Split a job into runs of Lava whose input fits in memory."""
    network, frames = job.network, job.frames
    as_input(network, frames)  # Lava hangs on a wrong shape, so let that be refused here
    # From rest, one step between samples is when the delay buffers are cleared.
    interval = reset_interval(network, frames) if job.back_to_back else int(frames.lengths.max()) + 1
    if not network.resets:  # each sample needs a run of its own
        return [_Piece(replace(job, frames=stream), int(stream.lengths[0]), 0) for stream in frames.chunks(1)]
    pieces: list[_Piece] = []
    size = max(1, PIECE_VALUES // (interval * max(frames.channels, *(layer.outputs for layer in network.layers))))
    if job.back_to_back and any(layer.recurrent is not None for layer in network.layers):
        size = len(frames)  # each sample depends on all before it
    for chunk in frames.chunks(size):
        stream = with_lead(network, chunk, pieces[-1].job.frames if pieces else None) if job.back_to_back else chunk
        pieces.append(_Piece(replace(job, frames=stream), interval, len(stream) - len(chunk)))
    return pieces


def _write(piece: _Piece, folder: Path, chip: bool) -> None:
    """Write the files that the worker reads."""
    job, network = piece.job, piece.job.network
    folder.mkdir()
    copy_for_lava(job.path, network, folder / "network.net")
    interval = piece.interval if network.resets else None
    settings: dict[str, object] = {
        "interval": interval,
        "clear_delays": interval and not job.back_to_back,
        "chip": chip,
        "message_bits": network.encoding.message_bits,
        "spike_exp": network.spike_exp,
        "latencies": network.latencies,
        "readout": network.layers[-1].neuron.variables[-1],
        "fires": network.layers[-1].neuron.fires,
    }
    (folder / "job.json").write_text(json.dumps(settings), encoding="utf-8")
    inputs = np.pad(job.frames.with_length(piece.interval).counts.toarray(), ((0, len(network.layers)), (0, 0)))
    np.save(folder / "input.npy", inputs.reshape(-1, *network.layers[0].received_shape))


def _read_trace(piece: _Piece, folder: Path) -> Trace:
    depth = len(piece.job.network.layers)
    spikes = tuple(_read_steps(piece, folder / f"spikes-{index}.npy", index) for index in range(depth))
    readout = _read_steps(piece, folder / "readout.npy", depth - 1)
    history = readout.counts.toarray()
    return Trace(spikes, history[readout.offsets[1:] - 1], history=history)


def _read_steps(piece: _Piece, file: Path, layer: int) -> Frames:
    """Read what the worker recorded of a layer, and line it up with the input's time steps."""
    lengths = piece.job.frames.lengths[piece.lead :]
    starts = piece.interval * (piece.lead + np.arange(len(lengths))) + piece.job.network.latencies[layer]
    rows = np.concatenate([start + np.arange(length) for start, length in zip(starts, lengths, strict=True)])
    return Frames.from_rows(np.moveaxis(np.load(file)[rows].T, -1, 0).reshape(len(rows), -1), lengths)


def _time_limit_seconds(piece: _Piece) -> float:
    """Return many times what Lava should take. Lava goes through a delayed matrix once for each possible delay."""
    layers = piece.job.network.layers
    work = sum(layer.connections * (1 if layer.delay is None else FORMATS.max_delay_steps) for layer in layers)
    work += sum(layer.weight.size * layer.inputs // layer.geometry.input_shape[0] for layer in layers if layer.geometry)
    return 120 + piece.interval * len(piece.job.frames) * (0.1 + 1e-7 * work)
