"""Running a netx file, ours or SLAYER's, on a test set or on one recording. Nothing here imports torch."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedta.data import Reading
from fedta.data.dataset import SteppedRecordings
from fedta.data.sources import check_shape, matching_test_split, open_path
from fedta.runs.results import Entry, new_entry
from fedta.stages.measure import Measurer
from fedta.support.units import format_duration
from fedta_export.netx import read_encoding, read_netx
from fedta_hardware import Encoding, InputError, IntegerNetwork
from fedta_hardware.limits import LOIHI_2, ChipLimits
from fedta_sim.frames import Frames, Indices
from fedta_sim.lava.install import require_chip_extension
from fedta_sim.lava.runner import Job, run_jobs, run_on_chip

log = logging.getLogger(__name__)

ANY_STEP_NS = 10**7  # with no step given at all, frames are fed as they are


class TestData(NamedTuple):
    path: str
    samples: int | None = None  # only the first so many
    frames_dt_ns: int | None = None  # the step that frames come at
    dt_ns: int | None = None  # the network's step, for a file that does not record it
    time_unit: str | None = None  # in place of the training data's, as is the next
    rate_hz: float | None = None


def simulate(
    path: Path, data: TestData, backend: str = "fast", limits: ChipLimits = LOIHI_2
) -> tuple[Entry, dict[str, Any]]:
    """An entry like a run's, and what the back end itself predicted. Lava is also compared with our simulator."""
    if backend == "loihi":
        require_chip_extension()
    network, frames, labels = _open(path, data)
    last = network.layers[-1].neuron
    if not last.fires and np.max(last.voltage_decay):
        log.warning("The last layer leaks and never fires. Its class is taken from its voltage at a sample's end.")
    entry = new_entry(None, network.encoding.dt_ns)
    measurer = Measurer(entry, network, limits)
    predictions, profile = measurer.simulate(frames, labels), None
    measurer.warn_of_misfit(path)
    if backend != "fast":
        if backend == "loihi" and not entry["fit"]["fits"]:
            raise InputError(f"{path} does not fit the chip. If your chip has more room, give its limits with --chip.")
        job = Job(path, network, frames, back_to_back=backend == "loihi")
        trace, profile = run_on_chip(job) if backend == "loihi" else (run_jobs([job])[0], None)
        measurer.compare(job, trace)
        predictions = trace.predictions(network)
    return entry, {
        "backend": backend,
        "samples": len(frames),
        "accuracy": None if labels is None else float(np.mean(predictions == labels)),
        "back_to_back_accuracy": entry["accuracy"]["back_to_back"],
        "mismatches": entry["lava"] and entry["lava"]["mismatches"],
        "predictions": predictions.tolist(),
        "classes": list(network.classes),
        "energy": {name: value for name, value in entry["energy"].items() if value is not None},
        "counts": entry["counts"],
        "fit": entry["fit"],
        "profile": profile,
    }


def _open(path: Path, data: TestData) -> tuple[IntegerNetwork, Frames, Indices | None]:
    own = read_encoding(path)
    if own and own.dt_ns and data.dt_ns not in (None, own.dt_ns):
        raise InputError(f"--dt is for files that record no step, and {path} is for {format_duration(own.dt_ns)}")
    dt_ns = (own and own.dt_ns) or data.dt_ns or data.frames_dt_ns or 0
    dataset = open_path(data.path, _reading(own, data, dt_ns))
    if not dt_ns and not isinstance(dataset.split("test"), SteppedRecordings):
        raise InputError(f"{path} does not record its step, which events need. Give it with --dt, such as --dt 1ms.")
    network = read_netx(path, dataset.shape)
    classes = dataset.classes if own is None and len(dataset.classes) == len(network.classes) else network.classes
    network = replace(network, encoding=replace(network.encoding, dt_ns=dt_ns), classes=classes)
    check_shape(dataset.name, dataset.shape, network.encoding.shape)
    if not dataset.classes and len(dataset.split("test")) > 1:
        raise InputError(f"{data.path} has no classes. Give one recording, or put them in folders: test/CLASS/FILE.")
    test = matching_test_split(dataset, network.encoding.shape, classes) if dataset.classes else dataset.split("test")
    indices = np.arange(len(test))[: data.samples]
    frames = test.frames(dt_ns or ANY_STEP_NS, indices, network.encoding.duration_ns)
    return network, frames, test.labels[indices] if dataset.classes else None


def _reading(own: Encoding | None, data: TestData, dt_ns: int) -> Reading:
    """As the training data were read."""
    if own is None:
        return Reading(data.frames_dt_ns or dt_ns or ANY_STEP_NS, time_unit=data.time_unit)
    delta = own.delta and replace(own.delta, rate_hz=data.rate_hz or own.delta.rate_hz)
    frames_dt_ns = data.frames_dt_ns or own.source_dt_ns or dt_ns or ANY_STEP_NS
    return Reading(frames_dt_ns, own.encoder, own.shape, data.time_unit or own.time_unit, delta)
