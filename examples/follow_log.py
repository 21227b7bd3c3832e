"""Classify a sensor's log while it is being written: python examples/follow_log.py FILE.net LOG.csv

The log has a line of titles, and a column `timestamp` in milliseconds. This needs no torch.
"""

import argparse
import csv
import time
from pathlib import Path

from fedta import Stream


def new_lines(path, idle_seconds):
    """Yield the lines that the file has gained, until it stays the same for so long. A half-written line waits."""
    with path.open(encoding="utf-8-sig") as file:
        rest, changed = "", time.monotonic()
        while time.monotonic() - changed < idle_seconds:
            if text := file.read(1 << 20):
                *lines, rest = (rest + text).split("\n")
                yield lines
                changed = time.monotonic()
            else:
                time.sleep(0.05)


def show(answers):
    for start, end, label, confidence in answers:
        print(f"{start:8.2f} {end:8.2f}  {label}  {confidence:.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network")
    parser.add_argument("log", type=Path)
    parser.add_argument("--idle", type=float, default=10, help="stop after so many seconds without a new line")
    options = parser.parse_args()
    stream, titles = Stream(options.network), None
    for lines in new_lines(options.log, options.idle):
        rows = [[cell or "nan" for cell in row] for row in csv.reader(lines) if row]
        if rows and titles is None:
            titles = rows.pop(0)
        if rows:
            columns = dict(zip(titles, zip(*rows, strict=True), strict=True))
            show(stream.push(columns, seconds=[float(stamp) / 1000 for stamp in columns["timestamp"]]))
    show(stream.finish())
