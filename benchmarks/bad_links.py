"""A federation of real processes over TLS, whose link is cut or throttled by a relay on loopback.

python benchmarks/bad_links.py cuts
python benchmarks/bad_links.py slow --up 16

`cuts` breaks the link for three seconds in each round, after a random share of the round's bytes. `slow` runs one round
at the given kbit/s. Both compare the model with that of the same run in one process.
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path
from time import monotonic

import numpy as np
from safetensors.numpy import load_file

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.support import processes
from tests.support.processes import Site
from tests.support.relay import CUTS, Relay

NAMES = "a", "b"
CUT_SECONDS = 3
PROMPT_SECONDS = 15  # a round that ends later than this after its cut counts as failed


def write_run(folder: Path, names: tuple[str, ...], rounds: int, hidden: int) -> None:
    """Write a few random frames for each device, and the configs."""
    rng, labels = np.random.default_rng(0), np.arange(40) % 20
    for name in names:
        train, test = rng.poisson(0.2, (2, len(labels), 10, 140)).astype(np.uint8)
        np.savez(folder / name, x_train=train, y_train=labels, x_test=test, y_test=labels)
    config = f"[model]\nhidden = {[hidden] * 2}\n[federation]\nrounds = {rounds}\nlocal_epochs = 1\n"
    clients = "".join(f'[[clients]]\nname = "{name}"\npath = "{name}.npz"\ndt = "10ms"\n' for name in names)
    (folder / "run.toml").write_text(config)
    (folder / "local.toml").write_text(config + clients)


def start(site: Site, relay: Relay, names: tuple[str, ...], deadline: str) -> list[processes.Process]:
    """Start the server and its devices, and return them in that order."""
    for name in names:
        site.fedta("invite", name, "--address", relay.address).ends(0)
    server = site.serve("run.toml", f"--clients={len(names)}", f"--quorum={len(names)}", f"--deadline={deadline}")
    return [server, *(site.fedta("join", f"--invite={n}.invite", f"--data={n}.npz", "--dt=10ms") for n in names)]


def nothing_lost(site: Site, started: list[processes.Process], rounds: int) -> bool:
    for process in started:
        process.ends(0)
    site.fedta("train", "local.toml", "--out=local", "--device=cpu").ends(0)
    served, local = (load_file(site.folder / run / "model.safetensors") for run in ("server", "local"))
    difference = max(np.abs(served[name] - local[name]).max() for name in local)
    left_out = sum(len(r["left_out"]) for r in json.loads((site.folder / "server/results.json").read_text())["rounds"])
    trained = [device.text.count("Training round") for device in started[1:]]
    print(f"Rounds trained by each device: {trained}. Left out: {left_out}. The models differ by {difference:g}")
    return difference == 0 and not left_out and set(trained) == {rounds}


class Cutter:
    """Counts the bytes through a relay, and cuts the link once they reach `after`."""

    def __init__(self, server_address: str) -> None:
        self.relay, self.count, self.after, self.how, self.ended = Relay(server_address, watch=self), 0, None, "", 0.0

    def __call__(self, pipe, direction: str, data: bytes) -> None:
        self.count += len(data)
        if self.after is not None and self.count >= self.after:
            self.after, self.ended = None, monotonic() + CUT_SECONDS
            self.relay.cut(self.how, CUT_SECONDS)


def cuts(site: Site, options: argparse.Namespace) -> bool:
    rng, cutter, rounds, delays = random.Random(options.seed), Cutter(site.address), options.cuts + 3, []
    write_run(site.folder, NAMES, rounds, options.hidden)
    with cutter.relay as relay:
        started = start(site, relay, NAMES, options.deadline)
        started[0].says("Round 1/")  # it compiles. The second is left whole to measure it, and the last is unlike them
        began, cutter.count = monotonic(), 0
        started[0].says("Round 2/")
        round_bytes = cutter.count
        print(f"A round without a cut: {monotonic() - began:.1f} s, {round_bytes / 1e6:.1f} MB")
        for number in range(3, rounds):
            share, how = rng.uniform(0, 0.95), CUTS[number % len(CUTS)]
            cutter.count, cutter.how, cutter.after = 0, how, share * round_bytes
            started[0].says(f"Round {number}/")
            assert cutter.after is None, "the round ended before its cut"
            delays.append(monotonic() - cutter.ended)
            print(f"Round {number}: {how} after {share:.0%} of its bytes; ended {delays[-1]:.1f} s after the cut did")
        prompt = sum(delay <= PROMPT_SECONDS for delay in delays)
        print(f"{prompt} of {len(delays)} rounds ended within {PROMPT_SECONDS} s of their cut's end.")
        print(f"Median {np.median(delays):.1f} s, longest {max(delays):.1f} s")
        return nothing_lost(site, started, rounds) and prompt == len(delays)


def slow(site: Site, options: argparse.Namespace) -> bool:
    rates = {way: 1000 * kbit / 8 for way, kbit in (("up", options.up), ("down", options.down)) if kbit}
    write_run(site.folder, NAMES[:1], 1, options.hidden)
    with Relay(site.address, rates) as relay:
        started = start(site, relay, NAMES[:1], options.deadline)
        started[0].says("has joined")
        began = monotonic()
        started[0].says("Round 1/")
        print(f"The round took {monotonic() - began:.0f} s")
        return nothing_lost(site, started, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fault", choices=("cuts", "slow"))
    parser.add_argument("--cuts", type=int, default=20)
    parser.add_argument("--hidden", type=int, default=256, help="256 gives a model of 0.44 MB")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--up", type=float, help="kbit/s from the device")
    parser.add_argument("--down", type=float, help="kbit/s to the device")
    parser.add_argument("--deadline", default="1h")
    options, processes.PATIENCE_SECONDS = parser.parse_args(), 4 * 3600
    with tempfile.TemporaryDirectory() as folder, Site(folder) as site:
        raise SystemExit(not {"cuts": cuts, "slow": slow}[options.fault](site, options))


if __name__ == "__main__":
    main()
