"""Spoken words under other recording conditions: python benchmarks/loudness.py --words words --out FOLDER

`words` has a folder for each speaker, with files such as seven_3.wav. The preset `keywords` trains on the files as they
are. Its 8-bit exports then score the test speakers' words, changed and saved as a 16-bit recorder would save them.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from scipy import signal

import fedta
from fedta.data import Reading
from fedta.data.sources import open_path
from fedta.encoders import restored
from fedta_export import read_netx
from fedta_hardware.inputs import Selection
from fedta_sim import Simulator

RATE_HZ = 16_000
RANDOM = np.random.default_rng(0)


def louder(sound: np.ndarray, decibels: float) -> np.ndarray:
    """Return the sound with another loudness."""
    return sound * 10 ** (decibels / 20)


def trimmed(word: np.ndarray) -> np.ndarray:
    """Cut off both ends, where they are over 25 dB below the loudest 5 ms."""
    power = np.square(word[: len(word) // 80 * 80]).reshape(-1, 80).mean(axis=1)
    loud = np.flatnonzero(power > power.max() / 10**2.5)
    return word[80 * loud[0] : 80 * loud[-1] + 80]


def noisy(word: np.ndarray, below_db: float, pause: int = 0) -> np.ndarray:
    """Add a pause of this many samples at both ends, and a low-pitched noise throughout."""
    noise = signal.lfilter([1], [1, -0.9], RANDOM.normal(size=len(word) + 2 * pause))
    return np.pad(word, pause) + louder(noise * word.std() / noise.std(), -below_db)


def at_8_khz(sound: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the sound at half the sample rate, and that rate."""
    return signal.resample_poly(sound, 1, 2), RATE_HZ // 2


def after_a_bang(word: np.ndarray) -> tuple[np.ndarray, int, float]:
    """Return a burst of noise near full scale, a pause of 0.2 s, and then the word, 20 dB quieter."""
    return np.r_[RANDOM.normal(0, 0.25, 4800), np.zeros(3200), louder(word, -20)], RATE_HZ, 0.5


# Each returns a recording, its sample rate and, if the sample begins later than the recording, that time.
CONDITIONS = {
    "As recorded": lambda word: (word, RATE_HZ),
    "20 dB quieter": lambda word: (louder(word, -20), RATE_HZ),
    "10 dB louder": lambda word: (louder(word, 10), RATE_HZ),
    "35 dB quieter": lambda word: (louder(word, -35), RATE_HZ),
    "20 dB louder, and clipped": lambda word: (louder(word, 20), RATE_HZ),
    "Trimmed tightly": lambda word: (trimmed(word), RATE_HZ),
    "At 8 kHz": at_8_khz,
    "Noise 20 dB below the word": lambda word: (noisy(word, 20), RATE_HZ),
    "Noise 30 dB below, with pauses of 0.25 s": lambda word: (noisy(word, 30, 4000), RATE_HZ),
    "Trimmed, noise 30 dB below, 8 kHz, 20 dB quieter": lambda word: at_8_khz(louder(noisy(trimmed(word), 30), -20)),
    "20 dB quieter, 0.2 s after a bang": after_a_bang,
}


def save(path: Path, label: str, sound: np.ndarray, rate_hz: int, start: float = 0) -> None:
    """Write a recording with 16 bits, and beside it a label track that marks the sample."""
    soundfile.write(path, np.rint(sound * 32768).clip(-32768, 32767).astype(np.int16), rate_hz)
    path.with_suffix(".txt").write_text(f"{start}\t{len(sound) / rate_hz}\t{label}\n")


def accuracy(file: Path, folder: Path) -> float:
    """Return a netx file's accuracy on the labelled recordings in a folder, in percent."""
    network = read_netx(file)
    encoding, selection = network.encoding, Selection(intervals="*.txt")
    dataset = open_path(
        folder, Reading(encoding.dt_ns, restored(encoding.encoder, folder), selection=selection, role="scoring")
    )
    answers = Simulator(network).run(dataset.test.frames(encoding.dt_ns)).outputs(network).argmax(axis=1)
    return 100 * np.mean(np.array(network.classes)[answers] == np.array(dataset.classes)[dataset.test.labels])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--words", "--out"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--test-people", nargs="+", default=["speaker-04", "speaker-05"])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    settings = {"data.path": options.words, "data.test_people": options.test_people}
    runs = [options.out / str(seed) for seed in range(options.seeds)]
    for seed, run in enumerate(runs):
        if not (run / "export/r4.net").exists():
            fedta.run("keywords", run, settings=settings | {"seed": seed}, resume=True)
    words = sorted(path for person in options.test_people for path in (options.words / person).glob("*.wav"))
    print("| The test speakers' words | r = 1 | r = 2 | r = 4 |")
    for name, change in CONDITIONS.items():
        with TemporaryDirectory() as temporary:
            (test := Path(temporary, "test")).mkdir()
            for number, path in enumerate(words):
                save(test / f"{number}.wav", path.stem.split("_")[0], *change(soundfile.read(path)[0]))
            scores = np.array([[accuracy(run / f"export/r{r}.net", test.parent) for r in (1, 2, 4)] for run in runs])
        cells = [f"{mean:.1f} ± {spread:.1f}" for mean, spread in zip(scores.mean(0), scores.std(0), strict=True)]
        print("", name, *cells, "", sep=" | ", flush=True)
