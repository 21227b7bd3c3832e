"""Check fedta on this machine's GPU, and write one file of results. It needs no network.

The exit status is 0 if every check passes, 1 if any fails, and 2 without a GPU.
"""

import argparse
import json
import platform
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import rivals
import torch
from common import CHANNELS, CLASSES, HIDDEN, STEPS, frames, in_turns
from gpu_cases import (
    RUNS,
    check_failed_graph,
    check_kernels,
    check_precision,
    check_run,
    synthetic_frames,
    without_fallbacks,
)

import fedta
from fedta.config import load_config
from fedta.config.specs import network_spec, training_spec
from fedta.data.batches import FrameSamples
from fedta.model.network import Network
from fedta.stages.prepare import choose_device
from fedta.training.trainer import Trainer
from fedta_export.atomic import write_text
from fedta_sim import Frames

Figures = dict[str, Any]

KERNEL_SHAPES = [(1, 1, 1), (2, 101, 33), (70, 7, 512)]
SHD_SAMPLES = 8156
PEER_PACKAGES = {
    "SpikingJelly": "spikingjelly",
    "snnTorch": "snntorch",
    "Norse, compiled": "norse",
    "plain loop": "torch",
}
PRIVATE = {"data.dt": "10ms", "privacy.epsilon": 15}
DP_SGD = PRIVATE | {"privacy.trains": "all", "federation.rounds": 10, "model.input_rms": 1}


def kernels(device: torch.device, _: Path) -> Figures:
    """Compare every kernel with its reference, at a tiny, a long and a wide shape."""
    return {"comparisons": sum(check_kernels(device, shape) for shape in KERNEL_SHAPES)}


def small_run(name: str, folder: Path) -> Figures:
    """Compare one kind of run with its twin, which has no graphs and is resumed."""
    check_run(name, folder, samples=96, steps=30)
    return {}


def precision(device: torch.device, folder: Path) -> Figures:
    """Compare a convolution with the CPU's, in a program that allows TF32."""
    return {"relative_error": check_precision(device, folder, samples=96, steps=30)}


def failed_graph(device: torch.device, _: Path) -> Figures:
    """Go on after a step that cannot be recorded, and after one that spoils its recording."""
    for only_in_capture in (False, True):
        check_failed_graph(device, only_in_capture)
    return {}


def unequal_recordings(device: torch.device, _: Path) -> Figures:
    """Train on sparse recordings of many lengths. Once the graphs exist, memory must not grow, nor the host wait."""
    rng, lengths = np.random.default_rng(0), np.arange(20, 620)
    recordings = Frames.from_rows(rng.random((lengths.sum(), CHANNELS)) < 0.004, lengths)
    samples, config = FrameSamples(recordings, lengths % 2, device), load_config("demo").for_duration(10**9)
    trainer, reserved = Trainer(Network(network_spec(config, (CHANNELS,), 2)).to(device), training_spec(config)), []
    trainer.start_epoch(0, int(lengths.max()))
    try:
        for on_wait in ("default", "error", "error"):
            torch.cuda.set_sync_debug_mode(on_wait)
            for batch in samples.in_order(4):
                trainer.step(batch, 0.5)
            reserved.append(round(torch.cuda.memory_reserved() / 1e6))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert reserved[2] <= reserved[1], f"memory grew from epoch to epoch: {reserved} MB"
    return {"reserved_mb": reserved}


def trained(preset: str | dict[str, Any], settings: dict[str, Any], least_accuracy: float, folder: Path) -> Figures:
    """Train a preset on the GPU. Its best resolution must reach this accuracy."""
    started = perf_counter()
    results = fedta.run(preset, folder / "run", settings=settings, device="cuda", export=False).results
    accuracy = {entry["resolution"]: round(entry["accuracy"]["float"], 4) for entry in results["resolutions"]}
    assert max(accuracy.values()) >= least_accuracy, f"it did not learn: {accuracy}"
    seconds = {"train_seconds": results["train_seconds"], "whole_run_seconds": perf_counter() - started}
    return {"accuracy": accuracy} | {name: round(value, 1) for name, value in seconds.items()}


def on_frames(
    data: Path | None, preset: str | dict[str, Any], settings: dict[str, Any], least_accuracy: float, folder: Path
) -> Figures:
    """Train on the user's frames, or else on synthetic ones of SHD's size."""
    if data:
        source = {"data.source": "frames", "data.path": str(data)}
    else:
        source = synthetic_frames(folder / "frames.npz", (SHD_SAMPLES, STEPS, CHANNELS), 0.2, CLASSES)
    return {"data": data.name if data else "synthetic"} | trained(preset, settings | source, least_accuracy, folder)


def steps_of(names: list[str], data: Path | None, device: torch.device) -> dict[str, Callable[[], object]]:
    """Return a training step of 140-512-512-20 for each of these rivals."""
    counts, labels = (torch.from_numpy(array).to(device) for array in frames(data, 64))
    made = {name: rivals.RIVALS[name]([CHANNELS, *HIDDEN, CLASSES], device) for name in names}
    return {name: partial(step, lay_out(counts.float()), labels) for name, (lay_out, step) in made.items()}


def launches(data: Path | None, device: torch.device, _: Path) -> Figures:
    """Count the kernels and copies that the profiler sees in a step."""
    counted = {}
    for name, step in steps_of(["fedta", "fedta, loihi"], data, device).items():
        step()  # which records the graph
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            step()
            torch.cuda.synchronize()
        counted[name] = sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events())
    return counted


def beside(peer: str, data: Path | None, device: torch.device, _: Path) -> Figures:
    """Time our step and a peer's, in turns. SpikingJelly must run its fused kernels."""
    steps, figures = steps_of(["fedta", "fedta, loihi", peer], data, device), {}
    if peer == "SpikingJelly":
        from spikingjelly.activation_based.functional import neuron_implementation

        chosen = neuron_implementation("plif", device)
        assert chosen["implementation"] in ("cuda", "triton"), f"SpikingJelly has no fused kernels here: {chosen}"
        figures["kernels"] = chosen["implementation"]
    ms = {name: 1e3 * float(np.median(seconds)) for name, seconds in in_turns(steps, 30).items()}
    rounded = {name: round(value, 3) for name, value in ms.items()}
    return figures | {"ms": rounded, "speed_up": round(ms[peer] / ms["fedta"], 2)}


def attempt(name: str, check: Callable[[Path], Figures], fallbacks: bool = False) -> Figures:
    """Run a check in a folder of its own, and print its line. A failure does not stop the other checks."""
    started = perf_counter()
    try:
        with tempfile.TemporaryDirectory() as folder, nullcontext() if fallbacks else without_fallbacks():
            figures, passed = check(Path(folder)), True
    except Exception:
        figures, passed = {"error": traceback.format_exc()}, False
    seconds, details = perf_counter() - started, ", ".join(f"{key} {value}" for key, value in figures.items())
    print(f"{'ok' if passed else 'FAILED':6} {name:28} {seconds:5.1f} s  {details}", flush=True)
    return {"passed": passed, "seconds": round(seconds, 1)} | figures


def main() -> None:
    """Run all checks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="an .npz file of frames in SHD's size; by default, synthetic counts")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-check.json"))
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(2, f"There is no GPU that torch {torch.__version__} can use, so nothing was checked.\n")

    device = choose_device("cuda")
    machine = {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__, "python": platform.python_version()}
    print(", ".join(f"{key} {value}" for key, value in machine.items()), flush=True)
    absent = [peer for peer, package in PEER_PACKAGES.items() if not find_spec(package)]
    if absent:
        print(f"Not installed, and so not timed: {'; '.join(absent)}. `make gpu-check PEERS=1` installs them.")
    checks = {
        "kernels": partial(kernels, device),
        **{f"run: {name}": partial(small_run, name) for name in RUNS},
        "full float32": partial(precision, device),
        "unequal recordings": partial(unequal_recordings, device),
        "demo": partial(trained, "demo", {}, 0.95),
        "paper's size": partial(on_frames, options.data, "paper-shd", {}, 0.5),
        "private readout": partial(on_frames, options.data, {}, PRIVATE, 0.5),
        "private by DP-SGD": partial(on_frames, options.data, {}, DP_SGD, 0.15),
        "launches": partial(launches, options.data, device),
        **{
            f"beside {peer}": partial(beside, peer, options.data, device)
            for peer in PEER_PACKAGES
            if peer not in absent
        },
        "failed graph": partial(failed_graph, device),  # last, in case it leaves the GPU unusable
    }
    results = {}
    for name, check in checks.items():
        results[name] = attempt(name, check, fallbacks=name == "failed graph")
        report = {"format": 1, "machine": machine, "peers_not_installed": absent, "checks": results}
        write_text(options.out, json.dumps(report, indent=1))
    failed = [name for name, result in results.items() if not result["passed"]]
    print(f"{len(results) - len(failed)} of {len(results)} checks passed. The results are in {options.out}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
