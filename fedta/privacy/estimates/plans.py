"""How each estimate is made for each unit of privacy, and what it may cost. NaN stands for what the noise hid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fedta.encoders.units import axis_triples
from fedta.privacy.answer_ledger import ESTIMATES_SHARE
from fedta.privacy.crowd import Crowd
from fedta.privacy.estimates.bisection import UNCLEAR, Bisection, spread_among_people
from fedta.privacy.estimates.frequencies import MOST_DECIBELS, BandPowers, Mostly
from fedta.privacy.estimates.histograms import CLEAR, quantile, without_noise
from fedta.privacy.estimates.measures import Table
from fedta.privacy.estimates.search import Spread, spread_of, upper_ends
from fedta.privacy.estimates.votes import Distances, Heads
from fedta.privacy.questions import Answer, Ask, Vector

# Parts of `ESTIMATES_SHARE`. The encoder gets what the others that are needed leave.
DURATION_PART, SIZE_PART, PEAKS_PART = 0.15, 0.25, 0.2
UNCUT = 0.98  # of the recordings, at least, fit into the duration
WITHIN_PEAKS = 0.999  # of the samples, or as many as the noise lets show

# From people, an estimate costs a squared signal over noise for each number in it, and so less the more they are.
STRENGTH = 50.0
LEAST_SHARE = 0.005
MOST_FOR_ENCODER, MOST_FOR_DURATION, MOST_FOR_SIZE, MOST_FOR_PEAKS = 0.35, 0.08, 0.12, 0.03  # of the whole budget
DURATION_MARGIN, PEAK_MARGIN = 1.2, 1.5  # from the median person to most people

# Shares of the whole budget. Only the choice is paid for by a run that keeps "value".
CHOICE_SHARE, RATES_SHARE, POWERS_SHARE = 0.002, 0.006, 0.015
BANDS_PART = (2 * CHOICE_SHARE + RATES_SHARE + POWERS_SHARE) / ESTIMATES_SHARE
CHOICE_NUMBERS, MOST_FOR_CHOICE, MOST_FOR_RATES = 0.4, 0.05, 0.1  # from people
USUAL_OCTAVE = 8.5  # of a fast sensor's rate
SPECTRA_DB = 10.0  # by which spectra are likely to differ from a flat one


@dataclass
class FromSamples:
    """Estimates by histograms, for which there are enough samples."""

    ask: Ask

    def duration(self) -> float:
        """Return the seconds that nearly all recordings fit into."""
        share = DURATION_PART * ESTIMATES_SHARE
        return float(upper_ends(self.ask, "duration", 1, "duration", share, UNCUT, per_octave=4)[0])

    def signals(self, table: Table, columns: Sequence[str], centres: Sequence[float] | None, part: float) -> Spread:
        """Return the scale of each signal and, unless they are given, the centres."""
        return spread_of(self.ask, table, len(columns), "encoder", part * ESTIMATES_SHARE, centres)

    def input(self, centres: Sequence[float] | None) -> Spread:
        """Return the same for the network's input as a whole."""
        return spread_of(self.ask, "input", 1, "input's size", SIZE_PART * ESTIMATES_SHARE, centres)

    def peaks(self) -> Vector:
        """Return the input's largest value, and the largest length of a time step."""
        return upper_ends(self.ask, "peaks", 2, "headroom", PEAKS_PART * ESTIMATES_SHARE, WITHIN_PEAKS, per_octave=2)

    def mostly(self, **fields: Any) -> bool:
        """Tell whether most samples agree with a question `Mostly`."""
        return _agree(self.ask(Mostly(purpose="encoder", share=CHOICE_SHARE, **fields)))

    def rates(self) -> tuple[float, float]:
        """Return the lowest and the highest usual sample rate, each rounded down."""
        question = Distances(
            purpose="encoder", share=RATES_SHARE, table="rates", columns=(0, 1), centres=(0, 0), per_octave=8
        )
        answer, found = self.ask(question), []
        for counts, share in zip(answer.total.reshape(2, -1), (0.05, 0.9), strict=True):
            clear = without_noise(counts, answer.deviation, widest=2)[1:]
            found.append(quantile(clear, question.edges[:-1], share) if clear.any() else np.nan)
        return found[0], found[1]

    def band_shifts(self, edges_hz: tuple[float, ...], expected_db: tuple[float, ...]) -> Vector:
        """Return the decibels by which each band's usual power lies above the expected one."""
        return _band_shifts(self.ask, edges_hz, expected_db)


@dataclass
class FromPeople:
    """The same estimates by bisection, for which a dozen people can be enough."""

    ask: Ask
    one_each: bool  # whether every client is one person

    def duration(self) -> float:
        """Return the seconds that nearly all recordings fit into."""
        search = self._search("duration", "duration", 1, MOST_FOR_DURATION)
        (place,), (doubt,) = search.places("top", [[0]], np.zeros(1), width=1.5)
        return DURATION_MARGIN * 2 ** float(place) if doubt < UNCLEAR / 2 else np.nan

    def signals(self, table: Table, columns: Sequence[str], centres: Sequence[float] | None, part: float) -> Spread:
        """Return the scale of each signal and, unless they are given, the centres. Their unit may be any."""
        triples = axis_triples(columns)
        alone = sorted(set(range(len(columns))).difference(*triples))
        search = self._search(table, "encoder", 2 * len(columns) + 1, MOST_FOR_ENCODER)
        return spread_among_people(search, [*triples, *([column] for column in alone)], 6, centres)

    def input(self, centres: Sequence[float] | None) -> Spread:
        """Return the same for the network's input as a whole, whose size the encoder keeps near 1."""
        return spread_among_people(self._search("input", "input's size", 3, MOST_FOR_SIZE), [[0]], 1.5, centres)

    def peaks(self) -> Vector:
        """Return the input's largest value, and the largest length of a time step. A run can do without them."""
        if MOST_FOR_PEAKS * self._crowd.clarity**2 < 2 * STRENGTH:
            return np.full(2, np.nan)
        search = self._search("peaks", "headroom", 2, MOST_FOR_PEAKS)
        places, doubts = search.places("top", [[0], [1]], np.full(2, 2.0), width=3)
        return np.where(doubts < UNCLEAR / 2, PEAK_MARGIN * np.exp2(places), np.nan)

    def mostly(self, **fields: Any) -> bool:
        """Tell whether most people agree with a question `Mostly`."""
        share = _share_for(CHOICE_NUMBERS, self._crowd.clarity, MOST_FOR_CHOICE)
        return _agree(self.ask(Mostly(purpose="encoder", share=share, **fields)))

    def rates(self) -> tuple[float, float]:
        """Return the median person's lowest and highest sample rate, each rounded down."""
        search = self._search("rates", "encoder", 3, MOST_FOR_RATES)
        places, doubts = search.places("top", [[0], [1]], np.full(2, USUAL_OCTAVE), width=2)
        lowest, highest = np.where(doubts < UNCLEAR / 2, np.exp2(places - doubts * [3, 1]), np.nan).tolist()
        return lowest, highest

    def band_shifts(self, edges_hz: tuple[float, ...], expected_db: tuple[float, ...]) -> Vector:
        """Return the same as for samples. A run can do without, which few people must."""
        if POWERS_SHARE * self._crowd.clarity**2 < len(expected_db) * (MOST_DECIBELS / SPECTRA_DB) ** 2:
            return np.zeros(len(expected_db))
        return _band_shifts(self.ask, edges_hz, expected_db)

    @cached_property
    def _crowd(self) -> Crowd:
        question = Crowd.question(Heads, self.one_each)
        return Crowd.of(question, self.ask(question), self.one_each)

    def _search(self, table: Table, purpose: str, numbers: int, most: float) -> Bisection:
        return Bisection(self.ask, self._crowd, table, purpose, _share_for(numbers, self._crowd.clarity, most))


Estimates = FromSamples | FromPeople


def usual_share(clarity: float) -> float:
    """Return the share that the estimates take from people of this `Crowd.clarity`, if they have six signals."""
    return _share_for(2 * 6 + 1, clarity, MOST_FOR_ENCODER)


def _agree(answer: Answer) -> bool:
    """Tell whether votes of ±1 are clearly for something. Noise alone seldom says so."""
    return bool(answer.total[0] > 2 * answer.deviation)


def _band_shifts(ask: Ask, edges_hz: tuple[float, ...], expected_db: tuple[float, ...]) -> Vector:
    question = BandPowers(purpose="encoder", share=POWERS_SHARE, edges_hz=edges_hz, expected_db=expected_db)
    answer = ask(question)
    if answer.total[-1] < CLEAR * answer.deviation:
        return np.zeros(len(expected_db))
    unit = MOST_DECIBELS * question.count_vote / answer.total[-1]
    return np.asarray(unit * answer.total[:-1] / (1 + (unit * answer.deviation / SPECTRA_DB) ** 2))


def _share_for(numbers: float, clarity: float, most: float) -> float:
    return min(most, max(LEAST_SHARE, numbers * STRENGTH / clarity**2))
