"""What `fedta simulate --timeline` does: it answers for every window of one recording. It imports no torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedta.report.timeline import Found, Signal, draw, write_csv
from fedta.stages.answers import Answer
from fedta.stages.given_data import NetworkInput
from fedta.stages.simulate import Simulation
from fedta.support.own_files import PICTURE, TIMELINE
from fedta_hardware import InputError

PICTURES = (".png", ".svg", ".pdf")
PICTURE_STEPS, PICTURE_CHANNELS = 2400, 256


class TimelineFiles(NamedTuple):
    """Where a timeline goes."""

    table: Path
    picture: Path | None

    def check(self) -> None:
        """Refuse to replace any file but an earlier timeline or picture."""
        if self.picture and self.picture.suffix.lower() not in PICTURES:
            raise InputError(f"--plot {self.picture}: the name must end in {', '.join(PICTURES)}")
        TIMELINE.check_replaceable(self.table)
        if self.picture:
            PICTURE.check_replaceable(self.picture)


def write_timeline(given: NetworkInput, result: Simulation, files: TimelineFiles) -> None:
    """Write the answers of a simulation over every window."""
    assert result.spans_seconds is not None
    confidences: Sequence[float | None] = result.confidences or [None for _ in result.answers]
    answers = [
        Answer(*span, label, confidence)
        for span, label, confidence in zip(result.spans_seconds, result.answers, confidences, strict=True)
    ]
    write_csv(files.table, answers)
    if files.picture:
        labels = [result.classes[label] if label >= 0 else None for label in given.test.labels[: len(answers)]]
        scores = result.events.classes if result.events else {}
        found = {
            name: Found(own.found, own.events, own.false_alarms_per_hour, own.false_alarm_spans_seconds)
            for name, own in scores.items()
        }
        draw(files.picture, _signal(given, len(answers)), answers, labels, result.classes, result.threshold, found)


def _signal(given: NetworkInput, windows: int) -> Signal:
    """Return the network's input under the first windows, in as many steps and channels as a picture can show."""
    test, encoding = given.test, given.network.encoding
    cuts = test.spans[:windows]
    end_ns = int(cuts["end"].max())
    dt_ns = encoding.dt_ns * -(-end_ns // (PICTURE_STEPS * encoding.dt_ns))
    binner = test.sources[0].binner
    assert binner is not None
    rows = sparse.coo_array(binner(0)(0, end_ns, dt_ns))
    group = -(-rows.shape[1] // PICTURE_CHANNELS)
    values = np.zeros((rows.shape[0], -(-rows.shape[1] // group)))
    np.add.at(values, (rows.row, rows.col // group), rows.data)
    times_ns = (np.arange(len(values)) + 0.5) * dt_ns
    stretch_ends = np.maximum.accumulate(cuts["end"] + (encoding.selection.hop_ns or 0))
    if not encoding.selection.only_at_points:  # the time between points is no gap
        values[times_ns > stretch_ends[(np.searchsorted(cuts["start"], times_ns) - 1).clip(0)]] = np.nan
    columns = encoding.encoder.settings.get("columns", ())
    return Signal(values, end_ns / 1e9, tuple(columns) if len(columns) == rows.shape[1] else ())
