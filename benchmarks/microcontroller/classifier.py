"""C code with the interface of an export, and running it on recordings with driver.c."""

import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from emulator import CORES, HERE, STRICT, Outcome, Program

SANITIZED = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
ITEM_TYPES = {"signals": np.float32, "audio": np.int16, "events": np.int32, "frames": np.int32}


class Answers(NamedTuple):
    recordings: np.ndarray
    classes: np.ndarray
    scores: np.ndarray  # [answer, class]

    def differences(self, other: "Answers") -> int:
        """Count the answers that differ in class or in any score. If their numbers differ, all do."""
        if not np.array_equal(self.recordings, other.recordings):
            return max(len(self.classes), len(other.classes))
        return int(np.sum((self.classes != other.classes) | (self.scores != other.scores).any(axis=1)))


@dataclass(frozen=True)
class Classifier:
    source: Path  # NAME.c, which has NAME.h beside it
    takes: str
    row_size: int
    classes: int
    flags: Sequence[str] = STRICT
    order: Sequence[int] = ()  # which of a recording's columns each value of a row is, if they are signals

    def on_host(self, recordings: Sequence[np.ndarray], flags: Sequence[str] = SANITIZED) -> Answers:
        given = self._packed(recordings)
        with tempfile.TemporaryDirectory() as folder:
            program, sources = Path(folder, "host"), [HERE / "host.c", HERE / "driver.c", self.source]
            subprocess.run(["cc", *self._flags(), *flags, *sources, "-o", program], check=True)
            done = subprocess.run([program, str(len(given))], input=given, stdout=subprocess.PIPE, check=True)
        return self._unpacked(done.stdout)

    def emulated(
        self, recordings: Sequence[np.ndarray], core: str, optimization: str = "-O2"
    ) -> tuple[Answers, Program, Outcome]:
        program = Program([HERE / "driver.c", self.source], core, [*self._flags(), optimization])
        outcome = program.run(self._packed(recordings))
        return self._unpacked(outcome.output), program, outcome

    def costs(self, recordings: Sequence[np.ndarray], rate_hz: float) -> dict[str, dict[str, float]]:
        """Return each core's flash, RAM and instructions for a second of input. It must answer as the host does."""
        expected, seconds, costs = self.on_host(recordings, ["-O1"]), sum(map(len, recordings)) / rate_hz, {}
        for core in CORES:
            answers, program, outcome = self.emulated(recordings, core)
            assert not answers.differences(expected), f"{self.source} answers differently on the {core}"
            costs[core] = {"flash": program.flash, "ram": outcome.ram, "instructions": outcome.instructions / seconds}
        return costs

    def _flags(self) -> list[str]:
        name = self.source.stem
        macros = [f'HEADER="{name}.h"', f"NAME={name}", f"CLASSES={self.classes}", f"ROW_SIZE={self.row_size}"]
        return [*self.flags, f"-I{self.source.parent}", *(f"-D{macro}" for macro in [*macros, self.takes.upper()])]

    def _packed(self, recordings: Sequence[np.ndarray]) -> bytes:
        parts = []
        for recording in recordings:
            rows = recording[:, self.order] if self.order else recording
            items = rows.astype(ITEM_TYPES[self.takes]).tobytes()
            parts += [np.uint32(len(recording)).tobytes(), items, bytes(-len(items) % 4)]
        return b"".join(parts)

    def _unpacked(self, output: bytes) -> Answers:
        table = np.frombuffer(output, np.int32).reshape(-1, 2 + self.classes)
        return Answers(table[:, 0], table[:, 1], table[:, 2:])
