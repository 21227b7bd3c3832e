"""C against Python, from raw input: python benchmarks/microcontroller/agreement.py FOLDER

FOLDER is that of train.py. The C code runs on the host with warnings as errors and with the address and
undefined-behaviour sanitizers, and on both emulated cores. An answer mismatches if its class or any score differs.
The export's own check also compares every spike, on the same input.
"""

import argparse
import logging
import sys
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from classifier import Answers
from emulator import CORES
from exports import data_of, in_c, netx_file, sources_of
from watch import RATE_HZ, WINDOW, Watch
from words import test_words

import fedta
from fedta.readers.nmnist import decode
from fedta.stages.given_data import TestData, open_given
from fedta.targets.c.check import Comparison, compare
from fedta.targets.c.raw_input import RawInput
from fedta.targets.c.reference import encoded
from fedta_export import read_netx
from fedta_sim.score import confidences, score

HOUR = 3600 * RATE_HZ  # rows


class Case(NamedTuple):
    name: str
    file: Path
    takes: str
    recordings: Sequence[np.ndarray]
    paths: Sequence[Path] = ()  # from which the simulator reads them. Without any, they go through `fedta.Stream`


def against_simulator(case: Case, answers: Answers) -> int:
    given = (open_given(case.file, TestData(str(path))) for path in case.paths)
    outputs = np.concatenate([score(one.network, one.frames()).outputs for one in given])
    return answers.differences(Answers(np.arange(len(outputs)), outputs.argmax(axis=1), outputs))


def against_stream(case: Case, answers: Answers) -> int:
    """A stream shows its scores only as a confidence, so that is compared, to the last bits."""
    network, theirs = read_netx(case.file), []
    columns = fedta.Stream(case.file).columns
    for rows in case.recordings:
        stream = fedta.Stream(case.file, columns=columns, rate_hz=RATE_HZ)
        theirs += stream.push(rows) + stream.finish()
    if len(theirs) != len(answers.classes):
        return max(len(theirs), len(answers.classes))
    steps = np.full(len(theirs), WINDOW * 10**9 // RATE_HZ // network.encoding.dt_ns)
    same_class = np.array(network.classes)[answers.classes] == [answer.label for answer in theirs]
    ours = confidences(network, answers.scores, steps)
    return int(np.sum(~(same_class & np.isclose(ours, [answer.confidence for answer in theirs], 1e-14, 0))))


def spike_for_spike(case: Case, order: Sequence[int]) -> Comparison:
    sources = sources_of(case.file, case.takes)
    recordings = [rows.reshape(len(rows), -1) for rows in case.recordings]
    if case.takes == "audio":
        recordings = [rows / 2**15 for rows in recordings]
    elif case.takes == "events":
        shape = sources.network.encoding.shape
        recordings = [np.c_[rows[:, 0], np.ravel_multi_index(rows[:, :0:-1].T, shape)] for rows in recordings]
    elif case.takes == "signals":
        recordings = [rows[:, order].astype(float) for rows in recordings]
    return compare(sources, (encoded(sources, RawInput(case.takes, rows)) for rows in recordings), ["-O2"])


def watch_cases(out: Path, resolution: int) -> Iterator[Case]:
    recordings = Watch.of(out / "watch-0").test.recordings
    joined = np.concatenate(recordings)
    hour = [np.resize(joined, (HOUR, joined.shape[1]))]
    for (name, rows), continuous in product({"Watch": recordings, "An hour of watch": hour}.items(), (False, True)):
        file = netx_file(out / "watch-0", resolution, continuous)
        yield Case(f"{name}, {'continuous' if continuous else 'windowed'}", file, "signals", rows)


def words_cases(out: Path, resolution: int) -> Iterator[Case]:
    words = test_words(data_of(out / "words"))
    yield Case("Words", netx_file(out / "words", resolution), "audio", list(words.values()), list(words))


def digits_cases(out: Path, resolution: int) -> Iterator[Case]:
    path = data_of(out / "digits")
    yield Case("Digits", netx_file(out / "digits", resolution), "frames", np.load(path)["x_test"], [path])


def nmnist_cases(out: Path, resolution: int) -> Iterator[Case]:
    paths = sorted(data_of(out / "nmnist").glob("Test/*/*.bin"))
    events = [np.c_[times_ns // 1000, x, y, polarity] for times_ns, polarity, y, x in map(decode, paths)]
    yield Case("N-MNIST", netx_file(out / "nmnist", resolution), "events", events, paths)


def check(case: Case, resolution: int, emulated_share: int) -> int:
    """Print the case's row, and return all its mismatches."""
    export = in_c(case.file, case.takes)
    answers = export.on_host(case.recordings)
    mismatches = [(against_simulator if case.paths else against_stream)(case, answers)]
    spikes = spike_for_spike(case, export.order)
    assert spikes.answers == len(answers.classes)
    mismatches.append(len(spikes.differences))
    # Of one long recording, its first part is emulated.
    part = case.recordings[::emulated_share]
    part = part if len(case.recordings) > 1 else [part[0][: len(part[0]) // emulated_share]]
    expected = export.on_host(part) if emulated_share > 1 else answers
    mismatches += [export.emulated(part, core)[0].differences(expected) for core in CORES]
    cells = [
        case.name,
        resolution,
        len(answers.classes),
        mismatches[0],
        f"{spikes.layer_spikes.sum():,}",
        mismatches[1],
    ]
    cells += [len(expected.classes), *mismatches[2:]]
    print("", *cells, "", sep=" | ", flush=True)
    return sum(mismatches)


DATA = {"watch": watch_cases, "words": words_cases, "digits": digits_cases, "nmnist": nmnist_cases}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=DATA, nargs="+", default=DATA)
    parser.add_argument("--resolutions", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--emulate-one-in", type=int, default=10, metavar="N")
    options = parser.parse_args()
    logging.disable(logging.INFO)
    print("| Data | r | Answers | Mismatches | Spikes | Differences | Answers emulated | Mismatches: M4 | M0+ |")
    found = 0
    for resolution, name in product(options.resolutions, options.only):
        for case in DATA[name](options.folder, resolution):
            found += check(case, resolution, options.emulate_one_in)
    sys.exit(found > 0)
