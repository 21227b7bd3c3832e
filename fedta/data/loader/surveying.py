"""Choosing the training samples whose frequencies are surveyed."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fedta.data import Reading
from fedta.data.files.folders import RecordingFile
from fedta.data.repair import Rows
from fedta.data.windows import Spans
from fedta.encoders.bands import column_rates
from fedta.encoders.framing import measured_rate
from fedta.encoders.periodogram import middle_rows
from fedta.encoders.rhythm import at_pace_of_pulses, pulsed_columns
from fedta.encoders.signals import Survey
from fedta.encoders.survey import Sample, surveyed

JUDGED = 16  # recordings, at the most, in which pulses are looked for
SAMPLES, LEAST_OF_A_CLASS = 480, 24  # that are surveyed, if there are as many. Rare classes count like the others


def survey_of(
    spans: Spans, files: Sequence[RecordingFile], rows_of: Callable[[int], Rows], reading: Reading
) -> Survey | None:
    """Survey some samples of each class. `rows_of` gives a recording's values, by its number."""
    labels = np.unique(spans["label"])
    each = max(SAMPLES // max(len(labels), 1), LEAST_OF_A_CLASS)
    members = (np.flatnonzero(spans["label"] == label) for label in labels)
    places = [place for own in members for place in own[np.linspace(0, len(own) - 1, each).astype(int)]]
    if not places:
        return None
    chosen, are_clips = spans[np.unique(places)], len(np.unique(spans["recording"])) == len(spans)

    judged: list[np.ndarray] = []  # which columns come in pulses, for some recordings
    paced: list[bool] = []  # for the same recordings, whether each pulse may have a sample
    recordings = np.unique(chosen["recording"]).tolist()
    to_judge = recordings[:: -(-len(recordings) // JUDGED)]

    def samples() -> Iterator[Sample]:
        for index in recordings:
            rows = rows_of(index)
            if index in to_judge and (pulsed := pulsed_columns(*rows[:2])) is not None:
                judged.append(pulsed)
                paced.append(at_pace_of_pulses(spans["start"][spans["recording"] == index]))
            rate_hz = measured_rate(rows.times_ns[:100_000])[0]
            rates_hz = np.nan_to_num(np.array(column_rates(*rows[:2]), float))
            for span in chosen[chosen["recording"] == index]:
                first, after = np.searchsorted(rows.times_ns, [span["start"], span["end"]])
                values = middle_rows(rows.values[:, first:after])
                person, recording = files[index].person or "", -1 if are_clips else index
                yield Sample(int(span["label"]), person, recording, values.copy(), rate_hz, rates_hz)

    finest_ns, coarsest_ns = reading.steps_ns or (reading.dt_ns, reading.dt_ns)
    sample_ns = reading.selection.window_ns or max(float(np.median(chosen["end"] - chosen["start"])), 1)
    survey = surveyed(samples(), (finest_ns / 1e9, coarsest_ns / 1e9), sample_ns / 1e9)
    if survey and judged:
        return survey._replace(judged=len(judged), paced=sum(paced), pulsed=tuple(np.sum(judged, axis=0).tolist()))
    return survey
