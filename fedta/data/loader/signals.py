"""Loading sampled signals: choosing their columns, fitting the encoder, and finding and repairing their faults."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from typing_extensions import override

from fedta.data import Reading
from fedta.data.dataset import Dataset
from fedta.data.files.folders import RecordingFile
from fedta.data.files.samples import SamplePlan
from fedta.data.loader.base import Loader
from fedta.data.loader.bursts import Bursts
from fedta.data.loader.columns import public_columns, with_columns
from fedta.data.loader.erased import check_not_erased
from fedta.data.loader.faults import check_rates, faults_of
from fedta.data.loader.surveying import survey_of
from fedta.data.moments import moments_of
from fedta.data.passages import Passages, of_signals
from fedta.data.repair import SENTINEL, Rows, repaired
from fedta.data.windows import Spans, Windows
from fedta.encoders.agreement import fitted_alone
from fedta.encoders.base import Chunk
from fedta.encoders.choice import basis_of, is_surveyed
from fedta.encoders.outliers import sentinels
from fedta.encoders.signals import Excerpt, SignalEncoder, Summary
from fedta.encoders.units import UnitCheck
from fedta.readers import Recording
from fedta.readers.signals import select
from fedta_hardware import InputError

SURVEYED = 200  # recordings, at most, from which columns are chosen and an encoder is fitted
PEEKED_BYTES = 64 << 20  # of those stay in memory with all their columns, until the signals are chosen


class SignalLoader(Loader):
    """What the encoder leaves unset is found from many training recordings, so that no single file decides.

    Under privacy, nothing is found from those: the columns follow from what is public, and the scales are left unset.
    """

    def __init__(self, name: str, files: Sequence[RecordingFile], reading: Reading) -> None:
        super().__init__(name, files, reading)
        self._peeked = dict[int, Recording]()
        self._leading: tuple[tuple[bool, bool, int], Recording] | None = None  # decides the order of the columns
        self._summary: Summary | None = None  # from which the encoder was fitted
        if reading.private and not self.encoder.columns:
            tested = [n for n in range(len(files)) if not self.is_private(n)]
            public, private = partial(self._tables, tested), partial(self._tables, range(len(files)))
            columns, self._leaks = public_columns(public, private(), reading, name)
            self.reading = reading = replace(reading, encoder=self.encoder.with_columns(columns))
            self.options, self._peeked = reading.read_options, {}  # they are read as if the columns were stated
            self.reading, _ = with_columns(public if tested else private, reading, name)
        else:
            training = [n for n, file in enumerate(files) if file.trains] or range(len(files))
            self.reading, self._leaks = with_columns(partial(self._tables, training), reading, name)
        self.options = replace(self.options, units=self.reading.options.units)

    @property
    def encoder(self) -> SignalEncoder:
        """The encoder, as far as it is fitted."""
        assert isinstance(self.reading.encoder, SignalEncoder)
        return self.reading.encoder

    @override
    def read(self, index: int) -> Recording:
        whole = self._peeked.pop(index, None) or super().read(index)
        recording = select(whole, self.encoder.columns, self.options, self.is_private(index), self._leaks)
        if not len(recording.times_ns):
            return recording
        rank = self.is_private(index), not self.files[index].trains, index
        if not self._leading or rank < self._leading[0]:
            self._leading = rank, replace(whole, values=None)
        timing, usual = recording.timing, self._without_sentinels(recording)
        if usual is not recording.values:
            timing = recording.with_values(usual).timing
        if not (self.encoder.graded or self.reading.selection.cuts):  # events end with the last sample
            timing = timing._replace(duration_ns=int(recording.times_ns[-1]) + 1)
        return replace(recording, timing=timing)

    @override
    def encoded(self, recording: Recording, span_ns: tuple[int, int] | None = None) -> Chunk:
        rows = Rows.of(recording)
        if span_ns:
            own = rows.select(slice(*np.searchsorted(rows.times_ns, span_ns)))
            rows = Rows(own.times_ns - span_ns[0], own.values)
        found = repaired(rows, self.encoder)
        times_ns, values = found.measured if self.encoder.keeps_missing else found.rows
        whole = Chunk(times_ns, self.encoder.bridged(times_ns, values), last=True)
        return self.encoder.encoded([whole], self.reading.options.rate_hz)

    @override
    def passages(self, index: int) -> Passages:
        recording = self.recording(index)
        return of_signals(recording.times_ns, self._without_sentinels(recording))

    @override
    def fit(self, plan: SamplePlan) -> None:
        if self.encoder.missing and not self.reading.private:
            spans = plan.splits["train"] if len(plan.splits["train"]) else plan.splits["test"]
            self._summary = self._summarised(spans)
            fitted = fitted_alone(self.encoder, self._summary, final=self.reading.role == "run")
            self.reading = replace(self.reading, encoder=fitted)

    @override
    def dataset(self, plan: SamplePlan) -> Dataset:
        summary = self._summary or Summary(basis_of(self.encoder))
        if self.encoder.missing and self.reading.private:  # the server estimates it, and the data are opened again
            return replace(super().dataset(plan), summary=summary, column_order=self._column_order)
        frozen = self._examine(plan.splits["test"])
        if not (self.encoder.graded or self.reading.private or self.reading.role == "scoring"):
            self._find_bursts()
        self.log_notes()
        dataset = super().dataset(plan)
        if self.reading.check_signals:
            check_not_erased(dataset, self.encoder)
        test = dataset.test and replace(dataset.test, frozen=frozen)
        return replace(dataset, test=test, summary=summary, column_order=self._column_order)

    @override
    def windows(self, plan: SamplePlan, split: str) -> Windows:
        return self.with_moments(super().windows(plan, split))

    def with_moments(self, windows: Windows) -> Windows:
        """Let these samples of the loader's recordings give their raw signals, and the moments of those."""
        return replace(windows, sources=(replace(windows.sources[0], moments=self._moments, signals=self.recording),))

    def _column_order(self) -> tuple[str, ...]:
        """Return the signals in the order of the first training file or, under privacy, of a public one."""
        columns = self.encoder.columns
        places = self._leading[1].columns_of(columns) if self._leading else range(len(columns))
        return tuple(name for _, name in sorted(zip(places, columns, strict=True)))

    def _moments(self, spans: Spans) -> np.ndarray:
        found = np.empty((len(spans), 3, len(self.encoder.columns)))
        for index in np.unique(spans["recording"]).tolist():
            rows = Rows.of(self.recording(index))
            for place in np.flatnonzero(spans["recording"] == index):
                first, after = np.searchsorted(rows.times_ns, [spans["start"][place], spans["end"][place]])
                found[place] = moments_of(rows.values[:, first:after])
        return found

    def _tables(self, chosen: Sequence[int]) -> Iterator[tuple[RecordingFile, Recording]]:
        """Yield some of these recordings that have rows, with all their columns."""
        size = 0
        for index in chosen[:: max(1, -(-len(chosen) // SURVEYED))]:
            recording = self._peeked.get(index) or self.files[index].read(self.options)
            if size < PEEKED_BYTES:
                self._peeked[index], size = recording, size + Rows.of(recording).values.nbytes
            if len(recording.times_ns):
                yield self.files[index], recording

    def _summarised(self, spans: Spans) -> Summary:
        """Return what these samples show of all that the encoder lacks."""
        basis = basis_of(self.encoder)
        summary = basis.summarise(list(self._excerpts(spans))) if basis.missing else Summary(basis)
        if not is_surveyed(self.encoder):
            return summary
        return summary._replace(survey=survey_of(spans, self.files, self._usable, self.reading))

    def _usable(self, index: int) -> Rows:
        recording = self.recording(index)
        return Rows(recording.times_ns, self._without_sentinels(recording))

    def _excerpts(self, spans: Spans) -> Iterator[Excerpt]:
        """Yield some of the recordings that these samples are cut from."""
        parts = np.split(spans, np.unique(spans["recording"], return_index=True)[1][1:])
        for own in parts[:: -(-len(parts) // SURVEYED)]:
            index = int(own["recording"][0])
            file, recording = self.files[index], self.recording(index)
            last = np.searchsorted(own["start"], recording.times_ns, side="right") - 1
            in_samples = (last >= 0) & (recording.times_ns < own["end"][last])
            yield Excerpt(file.name, file.label, recording.times_ns, self._without_sentinels(recording), in_samples)

    def _without_sentinels(self, recording: Recording) -> np.ndarray:
        """Return the values with NaN for each sentinel. Until the encoder is fitted, it cannot judge them."""
        rows = Rows.of(recording)
        if self.encoder.missing:
            wrong = np.array([sentinels(values) for values in rows.values])
        else:
            wrong = repaired(rows, self.encoder).marks & SENTINEL > 0
        return np.where(wrong, np.nan, rows.values) if wrong.any() else rows.values

    def _examine(self, tested: Spans) -> np.ndarray:
        """Note the recordings' faults, refuse a person in another unit, and mark the test samples that are frozen."""
        frozen, people = np.zeros(len(tested), bool), dict[str | None, UnitCheck]()
        for index, file in enumerate(self.files):
            # Private values must not decide whether a run goes on.
            may_refuse = self.reading.check_signals and not self.is_private(index)
            faults = faults_of(file, self.recording(index), self.encoder, may_refuse)
            if not self.is_private(index):
                check_rates(file, self.recording(index), self.encoder)
            self.notes += [(file.name, note) for note in faults.notes]
            if people.setdefault(file.person, faults.units) is not faults.units:
                people[file.person].include(faults.units)
            if faults.frozen.marked.any():
                own = tested["recording"] == index
                frozen[own] = faults.frozen.spoils(np.c_[tested["start"], tested["end"]][own])
        for person, units in people.items():
            if fault := units.fault():
                whose = f" of {person}" if person else ""
                raise InputError(f"{self.name}, in many recordings{whose}: {fault}")
        return frozen

    def _find_bursts(self) -> None:
        bursts = Bursts(self.reading)
        for index, file in enumerate(self.files):
            bursts.add(file, self.encoded(self.recording(index)).times_ns)
        self.most_events, notes = bursts.found()
        self.notes += notes
