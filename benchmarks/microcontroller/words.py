"""The test speakers' words as a microphone would give them."""

from pathlib import Path

import numpy as np
import soundfile
from train import WORDS


def test_words(folder: Path) -> dict[Path, np.ndarray]:
    files = [file for person in WORDS["data.test_people"] for file in sorted((folder / person).glob("*.wav"))]
    return {file: soundfile.read(file, dtype="int16")[0] for file in files}
