"""The questions by which a private run chooses between "value" and "bands", and fits the bands. None uses a label."""

from collections.abc import Iterable
from math import sqrt
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator
from typing_extensions import override

from fedta.encoders.layout import is_sampled_fast
from fedta.privacy.estimates.measures import Measures
from fedta.privacy.estimates.votes import MOST_COLUMNS
from fedta.privacy.questions import Question, Vector
from fedta_hardware import InputError

AT_REST = 0.02  # of a column's squared scale. A sample with less power is noise, which says nothing
MOST_DECIBELS = 40.0  # from the expected power, at which a band's is clipped
COUNT_WEIGHT = 0.3  # in `BandPowers`, beside 1 for all bands


class Mostly(Question):
    """Is some column's power mostly above this frequency or, if `below`, mostly below it? Each unit votes ±1.

    The distance of a sample's mean from the column's centre counts as slow. A person's samples are pooled.
    """

    kind, subject = "mostly", "measures"

    centres: Annotated[tuple[float, ...], Field(min_length=1, max_length=MOST_COLUMNS)]
    scales: Annotated[tuple[PositiveFloat, ...], Field(min_length=1, max_length=MOST_COLUMNS)]
    frequency_hz: PositiveFloat
    below: bool = False
    step_seconds: PositiveFloat | None = None  # if given, a unit that `is_sampled_fast` for it also says yes

    @property
    @override
    def size(self) -> int:
        return 1

    @override
    def vectors(self, data: Measures) -> Iterable[Vector]:
        for powers in self._powers(data):
            yield self._vote(powers)[None]

    @override
    def of_person(self, own: Measures) -> Vector:
        powers = list(self._powers(own))
        return self._vote(np.mean(powers, axis=0)) if powers else np.zeros(1)

    def _powers(self, data: Measures) -> Iterable[Vector]:
        """Yield [3, column] for each sample: its slow and its fast power, in squared scales, and its rate."""
        for spectrum, means in data.periodograms():
            if not len(means) == len(self.centres) == len(self.scales):
                raise InputError("the server asks about other columns than the signals have")
            with np.errstate(all="ignore"):
                slow, fast = spectrum.between(np.array([0, self.frequency_hz, np.inf])).T
                powers = np.stack([slow + (means - self.centres) ** 2, fast]) / np.square(self.scales)
            yield np.vstack([np.nan_to_num(powers).clip(max=1e3), np.full(len(means), spectrum.rate_hz)])

    def _vote(self, powers: Vector) -> Vector:
        slow, fast, rates_hz = powers
        agrees = (slow > fast + AT_REST).any() if self.below else (fast > slow + AT_REST).any()
        if self.step_seconds and is_sampled_fast(rates_hz[0], self.step_seconds):
            agrees = np.True_
        return np.array([1.0 if agrees else -1.0])


class BandPowers(Question):
    """How far are the bands' powers from those expected? The samples' clipped decibels, and their number."""

    kind, subject = "band powers", "measures"

    edges_hz: Annotated[tuple[NonNegativeFloat, ...], Field(min_length=2, max_length=MOST_COLUMNS)]
    expected_db: Annotated[tuple[float, ...], Field(min_length=1, max_length=16 * MOST_COLUMNS)]  # column by column

    @model_validator(mode="after")
    def _one_for_each_band(self) -> Self:
        if len(self.expected_db) % (len(self.edges_hz) - 1):
            raise ValueError("it needs one number for each band of each column")
        return self

    @property
    @override
    def size(self) -> int:
        return len(self.expected_db) + 1

    @property
    @override
    def sensitivity(self) -> float:
        # Few bands are ever far off, so clipping the length costs less than allowing for all to be.
        return sqrt(len(self.expected_db)) / 2

    @property
    def count_vote(self) -> float:
        """What each sample adds to the answer's last value. A clipped vector's shrinks with the rest."""
        return COUNT_WEIGHT * self.sensitivity

    @override
    def vectors(self, data: Measures) -> Iterable[Vector]:
        for spectrum, _ in data.periodograms():
            with np.errstate(all="ignore"):
                decibels = 10 * np.log10(spectrum.between(np.array(self.edges_hz)).ravel())
            if len(decibels) != len(self.expected_db):
                raise InputError("the server asks about other columns than the signals have")
            shifts = np.nan_to_num((decibels - self.expected_db) / MOST_DECIBELS, posinf=0, neginf=0).clip(-1, 1)
            yield np.append(shifts, self.count_vote)[None]
