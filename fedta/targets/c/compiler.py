"""The host's C compiler, with which an export is built for its check."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from fedta_hardware.errors import RunError

USUAL = ("cc", "gcc", "clang")
TRIVIAL = "#include <stdio.h>\nint main(void) { return 0; }\n"


class NoCompilerError(RunError):
    """There is no compiler whose programs run on this machine."""


class Compiler(NamedTuple):
    """A command that takes the options of gcc."""

    command: tuple[str, ...]

    @classmethod
    def find(cls) -> Self:
        """Return the compiler that `CC` names or, without that, the first usual one on the path."""
        named = os.environ.get("CC", "").strip()
        if not named:
            found = next(filter(shutil.which, USUAL), None)
            if found is None:
                raise NoCompilerError(f"no C compiler was found: CC is unset, and none of {', '.join(USUAL)} is here")
            return cls((found,))
        # As for make, CC may hold options, or a wrapper such as ccache.
        try:
            words = [named] if shutil.which(named) else shlex.split(named, posix=os.name != "nt")
        except ValueError:
            words = [named]
        if not shutil.which(words[0]):
            raise NoCompilerError(f"no C compiler was found: CC names {words[0]}, which is not here")
        return cls(tuple(words))

    @property
    def name(self) -> str:
        """The command without its folders, since results get passed around."""
        return " ".join(Path(word).name for word in self.command if not word.startswith("-"))

    def build(self, source: Path, flags: Sequence[str]) -> Path:
        """Compile one file into a program beside it. Raise `NoCompilerError` if the compiler is to blame."""
        done = self._compile(source, flags)
        if done.returncode == 0 and self._runs(source.with_suffix(".exe")):
            return source.with_suffix(".exe")
        trivial = source.with_name("trivial.c")
        trivial.write_text(TRIVIAL)
        if self._compile(trivial, ()).returncode or not self._runs(trivial.with_suffix(".exe")):
            raise NoCompilerError(f"the C compiler {self.name} builds no program that runs on this machine")
        raise RunError(f"{self.name} cannot build the C export. Report this as a bug.\n{done.stderr[-2000:]}")

    def _compile(self, source: Path, flags: Sequence[str]) -> subprocess.CompletedProcess[str]:
        command = [*self.command, "-std=c99", *flags, str(source), "-o", str(source.with_suffix(".exe"))]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")

    @staticmethod
    def _runs(program: Path) -> bool:
        """A cross-compiler's programs do not. Without arguments, ours end at once."""
        try:
            return subprocess.run([program], stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
        except OSError:
            return False
