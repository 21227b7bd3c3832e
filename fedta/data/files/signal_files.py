"""Reading one table of signals: its times, its values, its gaps and its labels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fedta.data import Reading
from fedta.data.files.folders import RecordingFile
from fedta.data.files.graded import Sampled, Track
from fedta.data.repair import SENTINEL, Rows, SignalEncoder, repaired
from fedta.encoders.outliers import sentinels
from fedta.readers import Recording, read
from fedta.readers.signals import columns_of, select
from fedta_hardware.inputs import DeltaEncoder, ValueEncoder

HELD_BYTES = 64 << 20


@dataclass(frozen=True, eq=False)
class Signals(Sampled):
    """One table's signals. Its tracks lack the sentinels, and its rows are as the file has them."""

    rows: Rows = field(kw_only=True)
    line: Callable[[int], int | None] = field(kw_only=True)  # of a row, in the file


class SignalFiles:
    """Reads tables of signals. `chosen` says that the user chose the columns, and so expects others to be left out."""

    def __init__(self, reading: Reading, chosen: bool) -> None:
        self.reading, self.options, self.chosen = reading, replace(reading.read_options, kind="signals"), chosen
        self.leaks: Sequence[str] = ()  # the columns that are left out because they give the label away
        self._held, self._size = dict[Path, Recording](), 0

    def peek(self, path: Path) -> Recording | None:
        """Open a table, or return None if it has no rows. The first ones are kept for `read`."""
        opened = self._held.get(path) or read(path, self.options)
        if path not in self._held and self._size < HELD_BYTES:
            self._held[path], self._size = opened, self._size + path.stat().st_size
        return opened if len(opened.times_ns) else None

    def peek_all(self, paths: Iterable[Path]) -> Iterator[Recording]:
        """Open the tables that have rows."""
        return filter(None, map(self.peek, paths))

    def forget(self) -> None:
        """Free the tables that `peek` kept."""
        self._held.clear()

    def read(self, recording: RecordingFile, encoder: SignalEncoder) -> Signals:
        """Read the encoder's signals."""
        opened = self._held.pop(recording.path, None) or read(recording.path, self.options)
        chosen = select(opened, encoder.columns, self.options, is_private(recording, self.reading), self.leaks)
        rows = rows_of(chosen, encoder.columns)
        if not len(rows.times_ns):
            return Signals(tracks_of(rows), chosen.timing, chosen.notes, rows=rows, line=chosen.line)
        usual = _without_sentinels(rows, encoder)
        timing = chosen.with_values(usual.values).timing
        if isinstance(encoder, DeltaEncoder) and not self.reading.selection.cuts:  # events end with the last sample
            timing = timing._replace(duration_ns=int(rows.times_ns[-1]) + 1)
        return Signals(tracks_of(usual), timing, chosen.notes, chosen.table, rows=rows, line=chosen.line)


def is_private(recording: RecordingFile, reading: Reading) -> bool:
    """Tell whether a recording is private. The test set is public."""
    return reading.private and recording.split != "test"


def rows_of(recording: Recording, names: Sequence[str]) -> Rows:
    """Return the rows of these signals."""
    assert recording.values is not None
    return Rows(recording.times_ns, recording.values[columns_of(recording, names)])


def tracks_of(rows: Rows) -> list[Track]:
    """Return each column without its missing values."""
    tracks = []
    for values in rows.values:
        known = slice(None) if np.isfinite(values).all() else np.isfinite(values)
        tracks.append(Track(rows.times_ns[known], values[known, None]))
    return tracks


def _without_sentinels(rows: Rows, encoder: SignalEncoder) -> Rows:
    if isinstance(encoder, ValueEncoder) and not encoder.scales:
        wrong = np.array([sentinels(values) for values in rows.values])
    else:
        wrong = repaired(rows, encoder).marks & SENTINEL > 0
    return Rows(rows.times_ns, np.where(wrong, np.nan, rows.values)) if wrong.any() else rows
