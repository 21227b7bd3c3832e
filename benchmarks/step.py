"""A training step beside the peers. Each has a process of its own, for its memory, and they take turns."""

import argparse
import json
import multiprocessing
import sys
import warnings
from itertools import cycle
from pathlib import Path
from time import perf_counter, sleep

import numpy as np
import torch
from common import CHANNELS, CLASSES, HIDDEN, frames, hardware, peak_bytes
from matplotlib.figure import Figure
from rivals import PEERS, RIVALS

from fedta.data.batches import FrameSamples
from fedta.stages.prepare import choose_device
from fedta.support.system import keep_freed_memory
from fedta_sim import Frames

GESTURE_STEPS, GESTURE_STEP_MS, PIXELS = 75, 80, 2 * 128 * 128
SIZES = {"digits": [CHANNELS, *HIDDEN, CLASSES], "gestures": [PIXELS, 512, 512, 512, 11]}
TITLES = {"digits": "140-512-512-20, batch 64, 100 steps", "gestures": "32,768-512-512-512-11, batch 16, 75 steps"}
WARM_UP = 3


def gestures(folder, count):
    """Tonic's recordings, each looped to 6 s; or else synthetic events."""
    rng, paths, samples = np.random.default_rng(0), sorted(folder.rglob("*.npy")) if folder else [], []
    for index in range(count):
        if paths:
            x, y, polarity, ms = np.load(paths[index % len(paths)]).T.astype(int)
            counts = np.zeros((ms.max() // GESTURE_STEP_MS + 1, PIXELS), np.int32)
            np.add.at(counts, (ms // GESTURE_STEP_MS, (polarity * 128 + y) * 128 + x), 1)
            counts = np.resize(counts, (GESTURE_STEPS, PIXELS))
        else:
            counts = rng.poisson(0.05, (GESTURE_STEPS, PIXELS))
        samples.append(Frames.from_dense(counts[None]))
    return Frames.concatenate(samples), np.arange(count) % 11


def serve(pipe, name, sizes, data, batch_size, device):
    keep_freed_memory()  # as fedta's command line does; the peers gain from it too
    torch.manual_seed(0)
    warnings.simplefilter("ignore", FutureWarning)
    lay_out, step = RIVALS[name](sizes, device)
    for batch in cycle(list(FrameSamples(*data, device).in_order(batch_size))):
        if not pipe.recv():
            return
        counts = lay_out(batch.counts)
        torch.get_device_module(device).synchronize()
        started = perf_counter()
        step(counts, batch.labels)
        torch.get_device_module(device).synchronize()
        pipe.send((perf_counter() - started, peak_bytes(device)))
        del counts


def race(names, repeats, *settings):
    """Each rival's quartiles in ms, and its process's peak memory in MB."""
    context, pipes, workers = multiprocessing.get_context("spawn"), {}, []
    for name in names:
        pipes[name], theirs = context.Pipe()
        workers.append(context.Process(target=serve, args=(theirs, name, *settings), daemon=True))
        workers[-1].start()
        theirs.close()
    taken = {name: [] for name in names}
    for _ in range(WARM_UP + repeats):
        for name, pipe in list(pipes.items()):
            try:
                pipe.send(True)
                taken[name].append(pipe.recv())
            except (EOFError, ConnectionError):
                print(f"{name} failed, and is left out", flush=True)
                del pipes[name]
            sleep(0.03)  # its threads spin for a while
    for pipe in pipes.values():
        pipe.send(False)
    for worker in workers:
        worker.join()
    return {
        name: {"ms": np.percentile(own[:, 0] * 1e3, [25, 50, 75]).tolist(), "mb": own[-1, 1] / 1e6}
        for name in pipes
        for own in [np.array(taken[name][WARM_UP:])]
    }


def show(figures):
    medians = {name: own["ms"][1] for name, own in figures.items()}
    print("| | Median, ms | Quartiles | Peak memory, MB | Dense products as a share |\n|---|---|---|---|---|")
    for name, own in figures.items():
        (low, median, high), products = own["ms"], medians.get("dense products", np.nan)
        print(f"| {name} | {median:.1f} | {low:.1f} to {high:.1f} | {own['mb']:.0f} | {products / median:.0%} |")
    if "fedta" in medians and (peers := PEERS.keys() & medians):
        best = min(peers, key=medians.get)
        print(f"fedta is {medians[best] / medians['fedta']:.2f} times as fast as the fastest peer, {best}")


def draw(results, path):
    figure = Figure((5.2 * len(results), 3.2), layout="constrained")
    for panel, (work, figures) in zip(figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True):
        names = sorted(figures.keys() & {"fedta", *PEERS}, key=lambda name: -figures[name]["ms"][1])
        low, median, high = np.array([figures[name]["ms"] for name in names]).T
        colours = ["tab:blue" if name == "fedta" else "0.7" for name in names]
        bars = panel.barh(names, median, xerr=[median - low, high - median], color=colours)
        panel.bar_label(bars, fmt="%.0f", padding=3)
        panel.set(title=TITLES[work], xlabel="ms a training step (median and quartiles)", xlim=(0, 1.15 * high.max()))
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="an .npz file of frames; by default, synthetic counts")
    parser.add_argument("--events", type=Path, help="a folder of DVS-Gesture recordings; by default, synthetic events")
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--work", nargs="+", default=list(SIZES), choices=SIZES)
    parser.add_argument("--rivals", nargs="+", default=list(RIVALS), choices=RIVALS)
    parser.add_argument("--repeats", type=int, default=30, help="a third as many on the gestures")
    parser.add_argument("--out", type=Path, default=Path("runs/bench"))
    options = parser.parse_args()

    device, results = choose_device(options.device), {}
    for work in options.work:
        if work == "digits":
            counts, labels = frames(options.data, 8 * 64)
            source, repeats, data = options.data, options.repeats, ((Frames.from_dense(counts), labels), 64)
        else:
            source, repeats, data = options.events, -(-options.repeats // 3), (gestures(options.events, 16), 16)
        print(f"\n{TITLES[work]}; {source.name if source else 'synthetic data'}; {hardware(device)}", flush=True)
        results[work] = race(options.rivals, repeats, SIZES[work], *data, device)
        show(results[work])
        if failed := [name for name in options.rivals if name not in results[work]]:
            sys.exit(f"These failed, so the comparison is not whole: {', '.join(failed)}")
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "step.json").write_text(json.dumps(results, indent=1))
    draw(results, options.out / "step.png")


if __name__ == "__main__":
    main()
