"""Flash, RAM and instructions of our exports: python benchmarks/microcontroller/costs.py FOLDER

FOLDER is that of train.py. Accuracies are those of the C code on the whole test set. A part of it is emulated.
"""

import argparse
import logging
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
from classifier import Classifier
from exports import RATES_HZ, data_of, in_c, netx_file
from table import HEADER, row
from train import SEEDS
from watch import Watch
from words import test_words

from fedta_export import read_netx

TIMED_WORDS = 11  # one in this many


def print_profile(classifier: Classifier, recordings: Sequence[np.ndarray], core: str, optimization: str) -> None:
    _, program, outcome = classifier.emulated(recordings, core, optimization)
    seconds = sum(map(len, recordings)) / RATES_HZ[classifier.takes]
    print(f"  {core} {optimization}: {outcome.instructions / seconds:,.0f} instructions a second,", end=" ")
    print(f"{program.flash} bytes of flash, {program.variables} of state and {outcome.stack} of stack")
    for counts in program.profile(outcome):
        print("   ", ", ".join(f"{name} {count / seconds:,.0f}" for name, count in counts.most_common(10)))
    print("    bytes:", ", ".join(f"{name} {size}" for name, size in program.sizes.most_common(10)), flush=True)


def watch_rows(out: Path, resolutions: Sequence[int], seeds: Sequence[int], profile: list[str] | None) -> None:
    test = Watch.of(out / "watch-0").test
    for continuous, resolution in product((False, True), resolutions):
        exports = [in_c(netx_file(out / f"watch-{seed}", resolution, continuous), "signals") for seed in seeds]
        name = f"Watch, {'continuous' if continuous else 'windowed'}, r = {resolution}"
        print(row(name, [test.measure(export) for export in exports]), flush=True)
        if profile:
            print_profile(exports[0], [test.stream()], *profile)


def words_rows(out: Path, resolutions: Sequence[int], profile: list[str] | None) -> None:
    words = test_words(data_of(out / "words"))
    sounds, spoken = list(words.values()), [file.stem.split("_")[0] for file in words]
    for resolution in resolutions:
        file = netx_file(out / "words", resolution)
        export = in_c(file, "audio")
        heard = np.array(read_netx(file).classes)[export.on_host(sounds, ["-O2"]).classes]
        costs = export.costs(sounds[::TIMED_WORDS], RATES_HZ["audio"])
        print(row(f"Words, r = {resolution}", [{"accuracy": np.mean(heard == spoken), **costs}]), flush=True)
        if profile:
            print_profile(export, sounds[::TIMED_WORDS], *profile)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["watch", "words"])
    parser.add_argument("--resolutions", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS, help="of the watch")
    parser.add_argument("--profile", choices=["m4", "m0plus"], help="also show where the instructions go")
    parser.add_argument("--small", action="store_true", help="profile with -Os, as Arduino builds")
    options = parser.parse_args()
    logging.disable(logging.INFO)
    profile = options.profile and [options.profile, "-Os" if options.small else "-O2"]
    print(HEADER)
    if options.only != "words":
        watch_rows(options.folder, options.resolutions, options.seeds, profile)
    if options.only != "watch":
        words_rows(options.folder, options.resolutions, profile)
