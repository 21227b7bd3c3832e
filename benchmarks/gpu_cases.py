"""What must hold on a GPU. `gpu_check.py` runs these on a real one, and the tests run them on a pretend one."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from safetensors.torch import load_file

import fedta
from fedta.kernels import fused_layer, leak, lif, moments, normalise, rearrange, spike_rates, ssm, time_shares, warp
from fedta.kernels.dispatch import Arguments, Operation, assert_agree
from fedta.support.seeds import seeded
from fedta.support.terminal import recorded_warnings
from fedta.training.graphs import Graphs, cuda_capture

ROW, WIDE, IMAGE = (12,), (400,), (2, 8, 8)
PAPER = {"model.dropout": 0.3, "augment.gain": 0.2, "augment.time_jitter": "20ms", "augment.noise_hz": 5.0}
READOUT = {"privacy.epsilon": 15, "privacy.repeatable": True}
PRIVATE = READOUT | {"privacy.trains": "all"}
CONV = {"model.conv": [{"channels": 3, "kernel": 3}, {"pool": 2}], "model.hidden": [5]}
CHIP = {"export.weight_bits": 4, "training.optimizer": "sgd", "training.activity_penalty": 0.01}
DELAYS = {"model.learn_delays": True, "model.max_delay": "40ms", "model.current_time_constant": "10ms"}
GABOR = {"model.conv": [{"channels": 4, "kernel": 3, "filters": "gabor"}, {"pool": 2}], "model.hidden": []}

# A preset, the shape of a frame, and settings.
RUNS: dict[str, tuple[str, tuple[int, ...], dict[str, Any]]] = {
    "reset-free": ("demo", ROW, {"training.coarser_views": 0.6}),
    "loihi": ("demo", ROW, {"model.neuron": "loihi", "training.coarser_views": 0.6}),
    "lif": ("paper-shd", ROW, PAPER | {"model.neuron": "lif"}),
    "delta-lif": ("paper-shd", ROW, PAPER),
    "dp-lif": ("demo", ROW, {"model.neuron": "dp-lif"}),
    "ssm": ("paper-shd", ROW, PAPER | {"model.neuron": "ssm"}),
    "delta-ssm": ("paper-shd", ROW, PAPER | {"model.neuron": "delta-ssm", "model.states": 16}),
    "conv": ("demo", IMAGE, CONV),
    "quantization-aware": ("demo", ROW, CHIP | DELAYS | {"model.neuron": "loihi"}),
    "sparse": ("demo", WIDE, {}),
    "private": ("demo", ROW, PRIVATE),
    "private, readout": ("demo", ROW, READOUT),
    "private, sparse": ("demo", WIDE, PRIVATE | {"augment.time_stretch": 0.2}),
    "private, conv": ("demo", IMAGE, PRIVATE | CONV),
    "private, fixed filters": ("demo", IMAGE, PRIVATE | GABOR | {"model.neuron": "dp-lif"}),
}


def kernel_cases(device: torch.device, shape: tuple[int, int, int]) -> Iterator[tuple[Operation, Arguments]]:
    """Yield each operation that has a GPU kernel, with arguments of this shape [batch, time, neuron]."""
    yield from ((lif.lif_scan, arguments) for arguments in lif.examples(device, shape))
    yield from ((fused_layer.fused_layer, arguments) for arguments in fused_layer.examples(device, shape))
    yield from ((leak.leak, arguments) for arguments in leak.examples(device, shape))
    yield from ((spike_rates.spike_rates, arguments) for arguments in spike_rates.examples(device, shape))
    yield from ((warp.warp, arguments) for arguments in warp.examples(device, shape))
    yield from ((rearrange.rearrange, arguments) for arguments in rearrange.examples(device, shape))
    yield from ((moments.moments, arguments) for arguments in moments.examples(device, shape))
    yield from ((normalise.normalise, arguments) for arguments in normalise.examples(device, shape[2]))
    yield from ((normalise.batch_norm, arguments) for arguments in normalise.batch_examples(device, max(2, shape[0])))
    yield from ((time_shares.time_shares, arguments) for arguments in time_shares.examples(device, shape))
    yield from ((ssm.ssm_scan, ssm.examples(device, shape, states)[0]) for states in (1, 4, 16, 64))


def check_kernels(device: torch.device, shape: tuple[int, int, int]) -> int:
    """Compare every kernel's outputs and gradients with its reference's, and return the number of comparisons."""
    cases = list(kernel_cases(device, shape))
    for operation, arguments in cases:
        assert_agree(operation.form("gpu"), operation.form("reference"), arguments)
    return len(cases)


def check_run(name: str, folder: Path, samples: int, steps: int) -> None:
    """Train twice: once with graphs, and once without them until a stop, and then resumed. No bit may differ."""
    preset, shape, settings = RUNS[name]
    rate = 0.004 if shape == WIDE else 0.6
    settings = synthetic_frames(folder / "frames.npz", (samples, steps, *shape), rate) | {
        "data.validation": 0.0,
        "model.hidden": [8, 8],
        "federation.resolutions": [1, 2],
        "federation.rounds": 2,
        "federation.local_epochs": 1,
        "training.batch_size": max(2, samples // 4),
        **settings,
    }
    with without_fallbacks():
        fedta.run(preset, folder / "whole", settings=settings, device="cuda", export=False)
        with patch.dict(os.environ, FEDTA_CUDA_GRAPHS="0"), _stopped_after_a_round():
            fedta.run(preset, folder / "resumed", settings=settings, device="cuda", export=False)
        assert not (folder / "resumed" / "results.json").exists(), "the run was not stopped"
        fedta.run(preset, folder / "resumed", settings=settings, device="cuda", export=False, resume=True)
    whole, resumed = (load_file(folder / run / "model.safetensors") for run in ("whole", "resumed"))
    differing = [key for key in whole if not torch.equal(whole[key], resumed[key])]
    assert not differing, f"resuming, or leaving out the graphs, changed {', '.join(differing[:3])}"


def check_precision(device: torch.device, folder: Path, samples: int, steps: int) -> float:
    """Train a conv network while TF32 is allowed, and return how far its first drive is from the CPU's, relatively.

    TF32 would give about 1e-4, and float32 gives about 1e-7.
    """
    settings = synthetic_frames(folder / "frames.npz", (samples, steps, 16, 6, 6), 0.6) | {
        "data.validation": 0.0,
        "model.conv": [{"channels": 16, "kernel": 3}],
        "model.hidden": [],
        "federation.resolutions": [1],
        "federation.rounds": 1,
        "federation.local_epochs": 1,
    }
    counts, lengths = torch.from_numpy(np.load(folder / "frames.npz")["x_train"]), torch.full((samples,), steps)
    drives = []
    with torch.backends.flags(fp32_precision="tf32"):
        run = fedta.run("demo", folder / "run", settings=settings, device="cuda", export=False)
        for place in (torch.device("cpu"), device):
            network = run.network(1)._network.to(place)
            (_, drive), *_ = network(counts.flatten(2).float().to(place), lengths.to(place)).flows
            drives.append(drive.detach().cpu())
    error = float((drives[1] - drives[0]).norm() / drives[0].norm())
    assert error < 1e-5, f"a convolution differs from the CPU's by {error:.1e}"
    return error


def check_failed_graph(device: torch.device, only_in_capture: bool) -> None:
    """Take steps that wait for the GPU, and so cannot be a graph. They must go on, with the same random numbers."""
    total = torch.zeros(4, device=device)

    def step(values: torch.Tensor) -> list[torch.Tensor]:
        total.add_(values * torch.rand_like(values))
        if torch.cuda.is_current_stream_capturing() or not only_in_capture:
            total.sum().item()
        return [total.clone()]

    graphs, ones, ends = Graphs(step, [total], cuda_capture()), torch.ones_like(total), []
    with recorded_warnings() as warnings:
        for take_step in (lambda: step(ones), lambda: graphs(None, [ones])):
            total.zero_()
            with seeded(device, 0, "failed graph"):
                ends.append([take_step()[0].cpu() for _ in range(2)])
    assert sum("CUDA graph failed" in text for text in warnings) == 1, "the graph did not fail"
    torch.testing.assert_close(*ends, rtol=0, atol=0)


def synthetic_frames(path: Path, shape: tuple[int, ...], rate: float, classes: int = 2) -> dict[str, Any]:
    """Write Poisson counts [sample, step, ...] whose rates depend on the class, and return settings that read them."""
    rng, arrays = np.random.default_rng(0), {}
    rates = rng.uniform(0.5 * rate, 1.5 * rate, (classes, 1, *shape[2:]))
    for split, size in (("train", shape[0]), ("test", max(classes, shape[0] // 4))):
        labels = arrays[f"y_{split}"] = np.arange(size) % classes
        arrays[f"x_{split}"] = np.stack([rng.poisson(rates[label], shape[1:]).astype(np.uint8) for label in labels])
    np.savez(path, **arrays)
    return {"data.source": "frames", "data.path": str(path)}


@contextmanager
def without_fallbacks() -> Iterator[None]:
    """Fail if a kernel or a graph was dropped within the block. A user would get only a warning."""
    with recorded_warnings() as warnings:
        yield
    dropped = [text for text in warnings if "Triton" in text or "CUDA graph" in text]
    assert not dropped, " ".join(dropped)


class _Stop(BaseException):
    pass


@contextmanager
def _stopped_after_a_round() -> Iterator[None]:
    class Stopper(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.getMessage().startswith("Round 1/"):
                raise _Stop

    logger, stopper = logging.getLogger("fedta"), Stopper()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(stopper)
    try:
        with suppress(_Stop):
            yield
    finally:
        logger.removeHandler(stopper)
        logger.setLevel(level)
