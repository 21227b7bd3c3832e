"""An export's estimates against the emulated Cortex-M4: python benchmarks/microcontroller/estimates.py FILE.net...

Each network runs on the made-up recordings of usual strength with which an export is checked. The constants in
fedta/targets/c/footprint.py were fitted to this. A rate after the name, as in FILE.net@100, replaces the file's own.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from emulator import Outcome, Program
from exports import written

from fedta.targets.c import footprint
from fedta.targets.c.raw_input import SIZES, RawInput, made_up
from fedta.targets.c.reference import encoded
from fedta.targets.c.sources import CSources, c_sources
from fedta_export import read_netx


def as_pushed(raw: RawInput, shape: tuple[int, ...]) -> np.ndarray:
    if raw.form == "audio":
        return np.rint(raw.rows * 2**15).clip(-(2**15), 2**15 - 1)
    if raw.form == "events":
        polarity, y, x = np.unravel_index(raw.rows[:, 1], shape)
        return np.c_[raw.rows[:, 0], x, y, polarity]
    return raw.rows


def measured(argument: str) -> tuple[CSources, footprint.Work, Program, Outcome]:
    file, _, rate_hz = argument.partition("@")
    network = read_netx(file)
    hop_ns = 10**9 if network.encoding.selection.only_at_points else None  # driver.c asks for no answers
    sources = c_sources(network, "net", float(rate_hz) if rate_hz else network.encoding.rate_hz, hop_ns=hop_ns)
    shape = network.encoding.shape
    form = "frames" if sources.takes == "events" and len(shape) < 3 else sources.takes
    raws = [raw for raw, size in zip(made_up(form, sources), SIZES, strict=True) if size == 1]
    with tempfile.TemporaryDirectory() as folder:
        export = written(sources, form, Path(folder))
        _, program, outcome = export.emulated([as_pushed(raw, shape) for raw in raws], "m4")
    return sources, footprint.work_of(sources, [encoded(sources, raw) for raw in raws]), program, outcome


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    print("| File | Flash, and the estimate's error | RAM | Instructions |")
    for argument in parser.parse_args().files:
        sources, work, program, outcome = measured(argument)
        pairs = [
            (program.flash, sources.table_bytes + footprint.code_bytes(sources)),
            (outcome.ram, sources.state_bytes + footprint.stack_bytes(sources)),
            (outcome.instructions, footprint.instructions(sources, work)),
        ]
        cells = [f"{true:,}, {estimate / true - 1:+.0%}" for true, estimate in pairs]
        print("", argument, *cells, "", sep=" | ", flush=True)
