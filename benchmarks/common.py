"""What the benchmarks share: their input, and timing rivals in turns."""

import platform
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

STEPS, CHANNELS, HIDDEN, CLASSES = 100, 140, [512, 512], 20


def frames(path: Path | None, samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Counts [sample, step, channel] and labels: from an .npz file, or else synthetic Poisson counts."""
    rng = np.random.default_rng(0)
    if path is None:
        return rng.poisson(0.2, (samples, STEPS, CHANNELS)).astype(np.uint8), rng.integers(0, CLASSES, samples)
    with np.load(path) as arrays:
        chosen = rng.permutation(len(arrays["y_train"]))[:samples]
        return arrays["x_train"][chosen], arrays["y_train"][chosen].astype(np.int64)


def in_turns(rivals: dict[str, Callable[[], object]], repeats: int, warm_up: int = 3) -> dict[str, np.ndarray]:
    """Seconds for each call. Taking turns spreads the machine's moods over all rivals."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(warm_up + repeats):
        for name, call in rivals.items():
            started = perf_counter()
            call()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            seconds[name].append(perf_counter() - started)
    return {name: np.array(times[warm_up:]) for name, times in seconds.items()}


def hardware(device: torch.device) -> str:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    return f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def peak_bytes(device: torch.device) -> int:
    """Of this process."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated()
    if sys.platform == "linux":  # where ru_maxrss would include the parent's
        return 1024 * int(Path("/proc/self/status").read_bytes().split(b"VmHWM:")[1].split()[0])
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
