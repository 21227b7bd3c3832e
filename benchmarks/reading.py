"""The speed and the memory of reading a table, against its rows and its columns. The tables are synthetic."""

import argparse
import logging
import multiprocessing
import os
import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import psutil

from fedta.config.load import load_config
from fedta.data.sources import open_path

DAY = 8_640_000  # rows at 100 Hz
CASES = [
    ("signals", DAY // 10, 3),
    ("signals", DAY, 3),
    ("signals", 100_000, 100),
    ("signals", 10_000, 1_000),
    ("decimal commas", DAY // 4, 3),
    ("dates", DAY // 4, 3),
    ("events", DAY, 3),
]


def write(path: Path, kind: str, rows: int, columns: int) -> None:
    """Write slow waves with a little noise at 100 Hz, or a camera's events."""
    rng, steps = np.random.default_rng(0), np.arange(rows)
    if kind == "events":
        cells = {"t_us": steps * 7} | {
            axis: rng.integers(size, size=rows) for axis, size in zip("xyp", (128, 128, 2), strict=True)
        }
    else:
        times = np.datetime64("2026-01-31T12:00", "ms") + 10 * steps if kind == "dates" else steps / 100
        cells = {"time (s)": times} | {
            f"a{n}": np.sin(steps / 50 + n) + rng.normal(0, 0.02, rows) for n in range(columns)
        }
    commas = kind == "decimal commas"
    pl.DataFrame(cells).write_csv(path, float_precision=4, separator=",;"[commas], decimal_comma=commas)


def measure(small: Path, path: Path, kind: str) -> tuple[float, float, int, int]:
    """Return the wall time and CPU time to open and bin a file, and the process's memory before and at its peak."""
    logging.disable()
    reading = load_config({"data": {"source": "events" if kind == "events" else "signals", "dt": "2s"}}).reading()
    open_path(small, reading)  # loads and compiles the code
    before, wall, cpu = psutil.Process().memory_info().rss, time.perf_counter(), time.process_time()
    open_path(path, reading).test.frames(2 * 10**9)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return time.perf_counter() - wall, time.process_time() - cpu, before, peak


def main() -> None:
    """Read each table in a process of its own, and print a row for it."""
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(
        "| Table | Rows | Columns | MB | MB/s | MB per CPU second | Memory, times the file | The process's peak, MB |"
    )
    for kind, rows, columns in CASES:
        with TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            small, path = Path(folder, "small.csv"), Path(folder, "large.csv")
            os.environ["FEDTA_CACHE"] = folder
            pool.apply(write, (small, kind, 1000, columns))
            pool.apply(write, (path, kind, rows, columns))
            wall, cpu, before, peak = pool.apply(measure, (small, path, kind))
            size = path.stat().st_size
        print(
            f"| {kind} | {rows:,} | {columns:,} | {size / 1e6:.0f} | {size / 1e6 / wall:.0f} |",
            f"{size / 1e6 / cpu:.0f} | {(peak - before) / size:.1f} | {peak / 1e6:,.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
