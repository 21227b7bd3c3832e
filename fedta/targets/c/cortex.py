"""Measuring an export's flash on a Cortex-M4, where Arm's cross-compiler is installed."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from fedta.targets.c.sources import CSources
from fedta_export.atomic import write_text

GCC, SIZE = "arm-none-eabi-gcc", "arm-none-eabi-size"
FLAGS = ("-std=c99", "-O2", "-mthumb", "-mcpu=cortex-m4", "-ffunction-sections", "-fdata-sections")
LINKING = ("-nostartfiles", "-Wl,--gc-sections")
PUSH = {"events": "push_event", "frames": "push_frame"}


def measured_flash(sources: CSources, form: str) -> int | None:
    """Return the bytes that a program gains which pushes this form of input, with all library routines that it needs.

    Return None if there is no such compiler, or it lacks its C library.
    """
    if not (shutil.which(GCC) and shutil.which(SIZE)):
        return None
    name, used = sources.name, (PUSH.get(form, "push"), "next", "finish", "answer", "scores", "class_names")
    kept = [f"-Wl,--entry={name}_init", *(f"-Wl,--undefined={name}_{symbol}" for symbol in used)]
    with TemporaryDirectory(prefix="fedta-") as folder:
        for file, text in sources.files.items():
            write_text(Path(folder, file), text)
        for command in ([GCC, *FLAGS, *LINKING, *kept, f"{name}.c", "-o", "program.elf"], [SIZE, "program.elf"]):
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
            if done.returncode:
                return None
    code, data = done.stdout.splitlines()[1].split()[:2]
    return int(code) + int(data)
