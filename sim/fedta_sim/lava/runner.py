"""Running netx files in Lava, and lining its output up with the input."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from fedta_export.netx import copy_for_lava, read_netx
from fedta_hardware import IntegerNetwork
from fedta_hardware.target import FORMATS
from fedta_sim.frames import Frames
from fedta_sim.lava.install import require_chip_extension
from fedta_sim.lava.process import run_worker
from fedta_sim.simulator import as_input, reset_interval, with_lead
from fedta_sim.trace import Trace

PIECE_VALUES = 1 << 27  # steps times channels in one run of Lava, which holds its input densely
WORKER_PIECES = 16  # Lava leaves files open, so a process does only so many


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
    return [trace for trace, _ in _run(jobs, chip=False)]


def run_on_chip(job: LavaJob) -> tuple[Trace, dict[str, float]]:
    """Run a job on Loihi 2, and return its trace and the profiler's energy and time per sample.

    Both figures include the time steps between samples.
    """
    require_chip_extension()
    return _run([replace(job, back_to_back=True)], chip=True)[0]


def _run(jobs: Sequence[LavaJob], chip: bool) -> list[tuple[Trace, dict[str, float]]]:
    divided = [_pieces(job) for job in jobs]
    pieces, outcomes = [piece for job_pieces in divided for piece in job_pieces], {}
    for start in range(0, len(pieces), WORKER_PIECES):
        with tempfile.TemporaryDirectory(prefix="fedta-lava-", ignore_cleanup_errors=True) as name:
            folders = {piece: Path(name, str(n)) for n, piece in enumerate(pieces[start : start + WORKER_PIECES])}
            for piece, folder in folders.items():
                _write(piece, folder, chip)
            run_worker(list(folders.values()), sum(map(_time_limit_seconds, folders)) * (10 if chip else 1))
            for piece, folder in folders.items():
                profile = json.loads((folder / "profile.json").read_bytes()) if chip else {}
                outcomes[piece] = _read(piece, folder), profile
    results = []
    for job_pieces in divided:
        traces, profiles = zip(*(outcomes[piece] for piece in job_pieces), strict=True)
        samples = sum(len(piece.job.frames) for piece in job_pieces)
        means = {name: sum(profile[name] for profile in profiles) / samples for name in profiles[0]}
        results.append((Trace.concatenate(traces), means))
    return results


def _pieces(job: LavaJob) -> list[_Piece]:
    """Split a job into runs of Lava whose input fits in memory."""
    network, frames = job.network, job.frames
    as_input(network, frames)  # Lava hangs on a wrong shape, so let that be refused here
    # From rest, one step between samples is when the delay buffers are cleared.
    interval = reset_interval(network, frames) if job.back_to_back else int(frames.lengths.max()) + 1
    if network.output.continuous:  # it is never reset, so each sample needs a run of its own
        return [_Piece(replace(job, frames=stream), int(stream.lengths[0]), 0) for stream in frames.chunks(1)]
    pieces: list[_Piece] = []
    for chunk in frames.chunks(max(1, PIECE_VALUES // (interval * frames.channels))):
        stream = with_lead(network, chunk, pieces[-1].job.frames if pieces else None) if job.back_to_back else chunk
        pieces.append(_Piece(replace(job, frames=stream), interval, len(stream) - len(chunk)))
    return pieces


def _write(piece: _Piece, folder: Path, chip: bool) -> None:
    """Write the files that the worker reads."""
    job, network = piece.job, piece.job.network
    folder.mkdir()
    copy_for_lava(job.path, network, folder / "network.net")
    interval = None if network.output.continuous else piece.interval
    settings: dict[str, object] = {
        "interval": interval,
        "clear_delays": interval and not job.back_to_back,
        "chip": chip,
    }
    settings |= {"message_bits": network.encoding.message_bits, "readout": network.layers[-1].neuron.variables[-1]}
    (folder / "job.json").write_text(json.dumps(settings), encoding="utf-8")
    inputs = np.pad(job.frames.with_length(piece.interval).counts.toarray(), ((0, len(network.layers)), (0, 0)))
    geometry = network.layers[0].geometry
    np.save(folder / "input.npy", inputs.reshape(-1, *geometry.input_shape) if geometry else inputs)


def _read(piece: _Piece, folder: Path) -> Trace:
    """Read the worker's output, and line it up with the input's time steps."""

    def rows_of(name: str, rows: np.ndarray) -> np.ndarray:
        chosen = np.load(folder / name)[rows]
        return np.moveaxis(chosen.T, -1, 0).reshape(len(rows), -1)

    depth, lengths = len(piece.job.network.layers), piece.job.frames.lengths[piece.lead :]
    starts = piece.interval * (piece.lead + np.arange(len(lengths)))
    rows = np.concatenate([start + np.arange(length) for start, length in zip(starts, lengths, strict=True)])
    # Each connection takes one step.
    spikes = (Frames.from_rows(rows_of(f"spikes-{index}.npy", rows + index + 1), lengths) for index in range(depth))
    history = rows_of("readout.npy", rows + depth) if piece.job.network.output.continuous else None
    return Trace(tuple(spikes), rows_of("readout.npy", starts + lengths - 1 + depth), history=history)


def _time_limit_seconds(piece: _Piece) -> float:
    """Return many times what Lava should take. Lava goes through a delayed matrix once for each possible delay."""
    layers = piece.job.network.layers
    work = sum(layer.connections * (1 if layer.delay is None else FORMATS.max_delay_steps) for layer in layers)
    work += sum(layer.weight.size * layer.inputs // layer.geometry.input_shape[0] for layer in layers if layer.geometry)
    return 120 + piece.interval * len(piece.job.frames) * (0.1 + 1e-7 * work)
