"""Letting the data choose "value", "bands" or "rhythm", and fitting the bands. docs/encoders.md has the rules.

The columns' offsets and scales are found first, as for "value". The rest follows from sums over the clients' surveys,
so it is the same for one data set, for clients in one process and for devices.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fedta.encoders.bands import MOST_DOUBLINGS, BandsEncoder
from fedta.encoders.base import Encoder
from fedta.encoders.layout import RESOLVED, Timescales, check_covered, is_sampled_fast, laid_out
from fedta.encoders.medians import Add, columns_of, order_statistics, upper_median
from fedta.encoders.periodogram import GRID_HZ
from fedta.encoders.rhythm import RhythmEncoder
from fedta.encoders.signals import SignalEncoder, Summary, Survey
from fedta.encoders.units import axis_triples
from fedta.encoders.value import ValueEncoder
from fedta_hardware import InputError

ENOUGH_VOTES = 1 / 3  # of the clients that can tell. The others may lack the classes that need it
SLOW_SHARE = 0.25  # of a column's power, from which its level is worth a channel
SLOWER = 2.0  # times as slow as the slowest in training a device may be, since training drops the upper bands
DB_UNIT = 16  # parts of a decibel, in a sum

Level = Literal["whole", "changes", "none"]
LEVELS: tuple[Level, ...] = ("none", "changes", "whole")  # each shows more than the one before


@dataclass(frozen=True)
class Undecided(ValueEncoder):
    """The encoder of signals while none is set. Fitting turns it into "value", "bands" or "rhythm"."""


def is_surveyed(encoder: Encoder) -> bool:
    """Tell whether fitting this encoder takes surveys."""
    return isinstance(encoder, Undecided | BandsEncoder) and bool(encoder.missing)


def basis_of(encoder: SignalEncoder) -> SignalEncoder:
    """Return the encoder by which the columns are summarised. For "bands" and an undecided one, that is "value"."""
    if not isinstance(encoder, Undecided | BandsEncoder):
        return encoder
    integer = not isinstance(encoder, Undecided) or encoder.integer
    return ValueEncoder(
        encoder.columns, encoder.offsets, encoder.scales, integer, steady=encoder.steady, gravity=encoder.gravity
    )


def on_basis(encoder: SignalEncoder, basis: SignalEncoder) -> SignalEncoder:
    """Return the encoder with what has been found about its columns. `basis_of` is the way back."""
    if not isinstance(encoder, Undecided | BandsEncoder):
        return basis
    found = {name: getattr(basis, name) for name in ("offsets", "scales", "steady", "gravity")}
    return replace(encoder, **found).with_columns(basis.columns)


def chosen(
    encoder: SignalEncoder, basis: SignalEncoder, summaries: Sequence[Summary], add: Add, final: bool = True
) -> SignalEncoder:
    """Finish an encoder that `is_surveyed`, whose `basis` is fitted. This party holds `summaries`.

    Unless the result is `final`, other clients may yet cover bands that these do not.
    """
    columns, (offsets, _) = len(basis.columns), basis.usual()
    own = [(one.survey, (one.encoder.usual()[0] - offsets) ** 2) for one in summaries if one.survey]
    if isinstance(encoder, Undecided) and (rhythm := _rhythm(basis, [survey for survey, _ in own], add)):
        return rhythm
    votes = add(sum((_votes(*one) for one in own), np.zeros(7 + 2 * columns, np.int64)))
    (surveys, probed, for_bands, unlabelled, suspected, weighed, for_offsets), by_column = votes[:7], votes[7:]
    needed = _carried(for_bands, probed) if probed else _carried(suspected, unlabelled)
    if isinstance(encoder, Undecided) and not needed:
        return basis
    if not surveys:
        raise InputError('data.encoder = "bands" needs samples of at least four rows. Check data.window and the rate.')
    scales = _timescales([survey for survey, _ in own], columns, add)
    bands = laid_out(as_bands(encoder, basis), scales, SLOWER)
    if final:
        check_covered(bands, scales.highest_hz)
    has_offset, has_changes = _carried(by_column.reshape(2, -1), surveys)
    whole = has_offset & (_carried(for_offsets, weighed) if weighed else True)
    bands = with_levels(bands, np.where(whole, 2, has_changes))
    bands = replace(bands, level_doublings=bands.level_doublings or _doublings(bands, own, add))
    return replace(bands, band_offsets_db=bands.band_offsets_db or _offsets_db(bands, [one for one, _ in own], add))


def as_bands(encoder: SignalEncoder, basis: SignalEncoder) -> BandsEncoder:
    """Return the bands that are stated, or unstated ones, with what has been found about the columns."""
    bands = on_basis(encoder if isinstance(encoder, BandsEncoder) else BandsEncoder(), basis)
    assert isinstance(bands, BandsEncoder)
    return bands


def with_levels(bands: BandsEncoder, wanted: np.ndarray) -> BandsEncoder:
    """Give each column its level by the place in `LEVELS`, unless the levels are stated."""
    bare = np.array([rate_hz > 0 and not bands.covered(rate_hz) for rate_hz in bands.lowest_rates_hz])
    wanted = np.where(bare & (wanted == 0), 2, wanted)  # a column that is too slow for any band has nothing else
    for triple in map(list, axis_triples(bands.columns)):  # so that they can be rotated
        wanted[triple] = wanted[triple].max()
    return replace(bands, levels=bands.levels or tuple(LEVELS[place] for place in wanted))


def why_chosen(encoder: Encoder) -> str:
    """Say in one line what the data have chosen, and why."""
    if isinstance(encoder, RhythmEncoder):
        return f'The data chose the encoder "rhythm", since these come in pulses: {", ".join(encoder.pulsed)}.'
    if not isinstance(encoder, BandsEncoder):
        return 'The data chose the encoder "value", since nothing that matters is faster than the time steps.'
    return (
        'The data chose the encoder "bands", since a mean over a time step would lose or alias what is faster: '
        f"{encoder.bands} bands from {encoder.edges_hz[0]:g} to {encoder.edges_hz[-1]:g} Hz, and the level of "
        f"{len(encoder.leveled)} of {len(encoder.columns)} columns."
    )


def _rhythm(basis: SignalEncoder, surveys: Sequence[Survey], add: Add) -> RhythmEncoder | None:
    """Return "rhythm" for the columns that come in pulses in most recordings, if they are at least half of all."""
    columns = basis.columns
    counts = np.array([(one.judged, one.paced, *one.pulsed) for one in surveys], np.int64).reshape(-1, 2 + len(columns))
    judged, paced, *found = add(counts.sum(axis=0)).tolist()
    axes = {column for triple in axis_triples(columns) for column in triple}  # a walk has pulses too
    pulsed = tuple(name for n, name in enumerate(columns) if 2 * found[n] > judged and n not in axes)
    if 2 * len(pulsed) < len(columns):
        return None
    settings = {"pulsed": pulsed, "labelled_pulses": 2 * paced > judged}
    return RhythmEncoder.from_settings(basis.stored().settings | settings)


def _votes(survey: Survey, shifts: np.ndarray) -> np.ndarray:
    """Return a client's counts. `shifts` are the squared distances of its offsets from the common ones."""
    variance, above_level = np.array(survey.variances), np.array(survey.above_level)
    power, needed = variance + survey.between + shifts, np.array(survey.needed_levels)
    unlabelled = survey.needs_bands is None and survey.highest_hz * survey.coarsest_step > RESOLVED
    suspected = is_sampled_fast(survey.highest_hz, survey.coarsest_step) or (survey.vibrations > power / 2).any()
    tallies = [1, survey.needs_bands is not None, bool(survey.needs_bands), unlabelled, unlabelled and suspected]
    tallies += [survey.needs_offsets is not None, bool(survey.needs_offsets)]
    has_offset = (above_level <= (1 - SLOW_SHARE) * power) | (needed == 2)
    has_changes = (above_level < (1 - SLOW_SHARE) * variance) | (needed == 1)
    return np.concatenate([tallies, has_offset, has_changes]).astype(np.int64)


def _carried(votes: np.ndarray, voters: int) -> np.ndarray:
    return np.asarray((votes > 0) & (votes >= ENOUGH_VOTES * voters))


def _timescales(surveys: Sequence[Survey], columns: int, add: Add) -> Timescales:
    """Return each column's lowest rate and the highest of all, the finest time step, and the usual sample's length."""
    lowest = np.array([one.lowest_hz for one in surveys]).reshape(-1, columns)
    wanted = [
        (np.array([one.highest_hz for one in surveys]), lambda count: count - 1),
        (np.array([one.finest_step for one in surveys]), lambda _: 0),
        (np.array([one.sample_seconds for one in surveys]), upper_median),
        *columns_of(lowest, lowest > 0, lambda _: 0),
    ]
    highest_hz, step, sample, *lowest_hz = np.nan_to_num(order_statistics(wanted, add)).tolist()
    return Timescales(tuple(lowest_hz), highest_hz, step, sample)


def _doublings(bands: BandsEncoder, own: Sequence[tuple[Survey, np.ndarray]], add: Add) -> tuple[int, ...]:
    """Return how often each level is doubled, so that a vibration or a drift, which set the scale, do not dwarf it."""
    if not bands.leveled:
        return ()
    whole = np.array(bands.levels) == "whole"
    powers = [np.subtract(one.variances, one.above_level) + whole * (one.between + shifts) for one, shifts in own]
    sizes = np.sqrt(np.reshape(powers, (-1, len(whole))).clip(0))
    usual = order_statistics(columns_of(sizes, sizes > 0, upper_median), add)
    doublings = np.nan_to_num(np.log2(bands.scales / usual)).clip(0, MOST_DOUBLINGS).astype(int)
    return tuple(np.where(np.array(bands.levels) == "none", 0, doublings).tolist())


def _offsets_db(bands: BandsEncoder, surveys: Sequence[Survey], add: Add) -> tuple[float, ...]:
    """Return each band's usual power: the mean of its decibels over the clients that cover it."""
    edges, counts = np.array(bands.edges_hz), np.zeros((2, len(bands.columns), bands.bands), np.int64)
    overlaps = np.minimum(GRID_HZ[1:, None], edges[1:]) - np.maximum(GRID_HZ[:-1, None], edges[:-1])
    shares = overlaps.clip(0) / np.diff(GRID_HZ)[:, None]  # [cell of the grid, band]
    for survey in surveys:
        powers = np.nan_to_num(10 ** (np.array(survey.decibels, float).reshape(len(bands.columns), -1) / 10)) @ shares
        known = (powers > 0) & (np.arange(bands.bands) < bands.covered(survey.highest_hz))
        counts += np.stack([known, np.rint(DB_UNIT * 10 * np.log10(np.where(known, powers, 1)))]).astype(np.int64)
    clients, sums = add(counts.ravel()).reshape(counts.shape)
    silent = 20 * np.log10(bands.scales)[:, None]  # any offset serves a band in which nobody has found power
    means = np.where(clients > 0, sums / DB_UNIT / clients.clip(1), silent)
    return tuple((means.clip(-999, 999).round(1) + 0.0).ravel().tolist())
