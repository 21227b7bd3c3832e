"""Cross-compile C for a Cortex-M, and run it in Unicorn. Run this file to check the counts on a known loop.

One of the sources defines the entry, which returns the number of bytes that it wrote:

    size_t run(const void *input, size_t input_bytes, void *output);

Its state should be `static`, so that it counts as RAM. The input and the output do not count.
"""

import ctypes
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import unicorn
from unicorn import arm_const
from unicorn.unicorn_py3.unicorn import uclib

HERE = Path(__file__).parent
CORES = {  # the compiler's flags, and the emulator's model. The M0+ has the instructions of the M0
    "m4": (["-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"], arm_const.UC_CPU_ARM_CORTEX_M4),
    "m0plus": (["-mcpu=cortex-m0plus"], arm_const.UC_CPU_ARM_CORTEX_M0),
}
STRICT = ("-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic")
RETURN, FLASH, RAM, INPUT, OUTPUT = 0x100, 0x1000, 0x2000_0000, 0x6000_0000, 0x8000_0000  # addresses
MB = 1 << 20
RAM_BYTES, OUTPUT_BYTES = 4 * MB, 16 * MB
PAINT = 0xA5  # fills the stack, to show how deep it went


@dataclass(frozen=True)
class Outcome:
    output: bytes
    instructions: int
    stack: int  # bytes
    ram: int  # bytes of variables and stack
    by_function: Counter[str]  # instructions. Inlined code counts for its caller
    by_address: dict[int, int]


class Program:
    """A linked program. `flash` is its bytes of code and constants, with every library routine that it needs."""

    def __init__(self, sources: Iterable[Path], core: str = "m4", flags: Iterable[str] = ("-O2",)):
        self.core, self._folder = core, tempfile.TemporaryDirectory()
        self.elf = Path(self._folder.name, "program.elf")
        sources = [Path(source) for source in sources]
        includes = [f"-I{source.parent}" for source in sources]
        linking = [
            "-ffunction-sections",
            "-fdata-sections",
            "-Wl,--gc-sections",
            "-nostartfiles",
            "-T",
            HERE / "memory.ld",
        ]
        _tool("gcc", "-mthumb", "-g", *CORES[core][0], *flags, *includes, *linking, *sources, "-lm", "-o", self.elf)

        self._code, self._data = self._section(".text"), self._section(".data")
        text, data, bss = map(int, _tool("size", self.elf).splitlines()[1].split()[:3])
        self.flash, self.variables = text + data, data + bss
        symbols = [line.split() for line in _tool("nm", "--print-size", self.elf).splitlines()]
        self.sizes = Counter({fields[3]: int(fields[1], 16) for fields in symbols if len(fields) == 4})
        self._entry = next(int(fields[0], 16) for fields in symbols if fields[-1] == "run")
        self._function_at = {}  # for the address of each instruction
        for line in _tool("objdump", "-d", self.elf).splitlines():
            if heading := re.fullmatch(r"[0-9a-f]+ <(.+)>:", line):
                function = heading[1]
            elif instruction := re.match(r" *([0-9a-f]+):\t", line):
                self._function_at[int(instruction[1], 16)] = function

    def _section(self, name: str) -> bytes:
        file = self.elf.with_suffix(".bin")
        _tool("objcopy", "-O", "binary", "-j", name, self.elf, file)
        return file.read_bytes()

    def run(self, given: bytes | np.ndarray = b"") -> Outcome:
        """Call `run` once, from a reset. An instruction that an IT block skips counts, since it takes a cycle too."""
        given = given if isinstance(given, bytes) else given.tobytes()
        board = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, CORES[self.core][1])
        variables = self._data.ljust(self.variables, b"\0")
        board.mem_map(0, _whole(FLASH + len(self._code)), unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        board.mem_map(RAM, RAM_BYTES, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        board.mem_map(INPUT, _whole(len(given)), unicorn.UC_PROT_READ)
        board.mem_map(OUTPUT, OUTPUT_BYTES, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        board.mem_write(FLASH, self._code)
        board.mem_write(RAM, variables.ljust(RAM_BYTES, bytes([PAINT])))
        board.mem_write(INPUT, given)
        registers = {"R0": INPUT, "R1": len(given), "R2": OUTPUT, "SP": RAM + RAM_BYTES, "LR": RETURN | 1}
        for name, value in registers.items():
            board.reg_write(getattr(arm_const, f"UC_ARM_REG_{name}"), value)

        changes = np.zeros((FLASH + len(self._code)) // 2 + 2, np.int64)
        _count_blocks(board, changes)
        board.emu_start(self._entry | 1, RETURN)

        times = changes.cumsum()
        by_address = {address: int(times[address // 2]) for address in self._function_at if times[address // 2]}
        by_function: Counter[str] = Counter()
        for address, count in by_address.items():
            by_function[self._function_at[address]] += count
        stack = len(board.mem_read(RAM + self.variables, RAM_BYTES - self.variables).lstrip(bytes([PAINT])))
        output = bytes(board.mem_read(OUTPUT, board.reg_read(arm_const.UC_ARM_REG_R0)))
        return Outcome(output, by_function.total(), stack, self.variables + stack, by_function, by_address)

    def profile(self, outcome: Outcome) -> tuple[Counter[str], Counter[str]]:
        """Return the instructions by function of the source, even where it was inlined, and by line."""
        found = _tool("addr2line", "-f", "-s", "-e", self.elf, *map(hex, outcome.by_address)).splitlines()
        functions: Counter[str] = Counter()
        lines: Counter[str] = Counter()
        for (address, count), function, line in zip(outcome.by_address.items(), found[::2], found[1::2], strict=True):
            functions[self._function_at[address] if function == "??" else function] += count
            lines[line.split()[0]] += count
        return functions, lines

    def listing(self, outcome: Outcome) -> str:
        """Return the instructions that ran, each after the number of times that it did."""
        lines = []
        for line in _tool("objdump", "-d", "--no-show-raw-insn", self.elf).splitlines():
            if (found := re.match(r" *([0-9a-f]+):\t", line)) and int(found[1], 16) in outcome.by_address:
                address = int(found[1], 16)
                lines.append(f"{outcome.by_address[address]:>10} {self._function_at[address]:<24}{line}")
        return "\n".join(lines)


def _tool(name: str, *arguments: object) -> str:
    command = [f"arm-none-eabi-{name}", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _whole(size: int) -> int:
    return (size // MB + 1) * MB


@cache
def _counter() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "count_blocks.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", HERE / "count_blocks.c", "-o", library], check=True)
        return ctypes.CDLL(str(library))


def _count_blocks(board: unicorn.Uc, changes: np.ndarray) -> None:
    """Add the hook through Unicorn's C interface, since its Python one takes only Python functions."""
    hook, everywhere = ctypes.c_size_t(), (ctypes.c_uint64(1), ctypes.c_uint64(0))
    callback = ctypes.cast(_counter().count_block, ctypes.c_void_p)
    if error := uclib.uc_hook_add(
        board._uch, ctypes.byref(hook), unicorn.UC_HOOK_BLOCK, callback, changes.ctypes.data, *everywhere
    ):
        raise unicorn.UcError(error)


if __name__ == "__main__":
    for core in CORES:
        program = Program([HERE / "known_loop.S"], core)
        for turns in (1, 1000, 10_000_000):
            outcome = program.run(np.array(turns, np.uint32))
            assert (outcome.instructions, outcome.stack) == (6 + 5 * turns, 12), outcome
            assert outcome.output == np.uint32(3 * turns).tobytes(), outcome
        assert program.flash == 24, program.flash
        print(f"{core}: the loop's instructions, stack, flash and output are as known")
