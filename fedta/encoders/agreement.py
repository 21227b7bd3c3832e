"""Agreeing on one encoder of signals among clients, by sums alone. `medians` explains how."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fedta.encoders.choice import basis_of, chosen, is_surveyed, on_basis
from fedta.encoders.medians import Add, Counts, columns_of, order_statistics, upper_median
from fedta.encoders.signals import SignalEncoder, Summary
from fedta.encoders.units import NO_GRAVITY, OTHER_UNIT, accelerometer, factor_between, in_unit
from fedta_hardware import InputError

log = logging.getLogger(__name__)

UNLIKE_SIGNALS = 4  # times as large or as small as is usual. That may be a unit, or a client that moves more
FAINT_SIGNAL = 100  # times less than is usual, at which a sensor gives only noise


def agreed_here(encoder: SignalEncoder, summaries: Mapping[str, Summary], private: bool = False) -> SignalEncoder:
    """Return the encoder for clients whose summaries are all at hand, by name."""
    first_name, (first, *_) = next(iter(summaries.items()))
    for name, (own, *_) in summaries.items():
        if own.columns != first.columns:
            raise InputError(
                f"{first_name} has the columns {', '.join(first.columns)}, but {name} has "
                f"{', '.join(own.columns)}. Name those that all have in data.columns."
            )
    if first.missing or (private and is_surveyed(encoder)):  # they have found nothing, and are asked for estimates
        return on_basis(encoder, first)
    if len(summaries) == 1:
        return fitted_alone(encoder, summaries[first_name])
    common = agreed(encoder.with_columns(first.columns), list(summaries.values()), lambda counts: counts)
    check_suits(common, summaries)
    return common


def fitted_alone(encoder: SignalEncoder, summary: Summary, final: bool = True) -> SignalEncoder:
    """Return the encoder for one client's summary. It is not `final` if others are still to agree on it."""
    if is_surveyed(encoder):
        return chosen(encoder, summary.encoder, [summary], lambda counts: counts, final)
    return on_basis(encoder, summary.encoder)


def agreed(encoder: SignalEncoder, summaries: Sequence[Summary], add: Add) -> SignalEncoder:
    """Fit an encoder, which has its columns, to all parties' summaries. This party holds `summaries`."""
    basis = _agreed_basis(basis_of(encoder), summaries, add)
    return chosen(encoder, basis, summaries, add) if is_surveyed(encoder) else on_basis(encoder, basis)


def _agreed_basis(encoder: SignalEncoder, summaries: Sequence[Summary], add: Add) -> SignalEncoder:
    columns, own = encoder.columns, [summary.encoder for summary in summaries]
    dead, steady = _marks(columns, [one.dead_columns for one in summaries]), _marks(columns, [e.steady for e in own])
    tallies = [len(own), sum(one.steady is None for one in own), sum(one.gravity is None for one in own)]
    total = add(np.concatenate([tallies, steady.sum(axis=0), (steady & ~dead).sum(axis=0)], dtype=np.int64))
    (clients, without_steady, without_gravity), (all_steady, alive_steady) = total[:3], total[3:].reshape(2, -1)
    # A column that is only dead on a client is not steady, unless it is so on all.
    is_steady = (alive_steady > 0) | (all_steady == clients)
    names = tuple(name for name, marked in zip(columns, is_steady, strict=True) if marked)

    sizes, felt = _rows(columns, [one.usual()[1] for one in own]), np.array([e.gravity for e in own if e.gravity])
    wanted = columns_of(sizes, ~dead, upper_median) if encoder.missing else []
    gravity, *usual = order_statistics([(felt, upper_median), *wanted], add).tolist()
    if np.isnan(gravity):
        gravity = None if without_gravity == clients else 0.0
    encoder = replace(encoder, steady=None if without_steady else names, gravity=gravity)
    if not encoder.missing:
        return encoder
    found = {name: _rows(columns, [getattr(one, name) for one in own]) for name in encoder.per_column}
    usable = ~dead & ~_faint(sizes / usual, dead)
    return encoder.pooled(found, usable, np.isnan(usual), add)


def next_counts(encoder: SignalEncoder, summary: Summary, totals: Sequence[Counts]) -> Counts:
    """Return a device's part of the next sum that `agreed` needs, after the sums so far have had these totals."""
    earlier = list(totals)

    def add(counts: Counts) -> Counts:
        if not earlier:
            raise _PendingSum(counts)
        if earlier[0].shape != counts.shape:
            raise InputError("the server's sums do not fit this device's signals")
        return earlier.pop(0)

    try:
        agreed(encoder, [summary], add)
    except _PendingSum as pending:
        return pending.counts
    raise InputError("the server asks for more sums than the encoder needs")


class _PendingSum(Exception):
    """Stops a device's run of `agreed` at the first sum whose total it does not know."""

    def __init__(self, counts: Counts) -> None:
        self.counts = counts


def check_suits(common: SignalEncoder, summaries: Mapping[str, Summary]) -> None:
    """Compare clients with the common encoder. Refuse an accelerometer in another unit, and warn of unlike signals."""
    for name, (own, *_) in summaries.items():
        if own.gravity and common.gravity and not 1 / OTHER_UNIT <= own.gravity / common.gravity <= OTHER_UNIT:
            axes = ", ".join(common.columns[axis] for axis in accelerometer(common.columns))
            raise InputError(
                f"{axes} are {in_unit(own.gravity)} on the client {name}, but usually {in_unit(common.gravity)}. "
                f"Multiply those of {name} by {factor_between(own.gravity, common.gravity):.4g}. {NO_GRAVITY}"
            )
    names, dead = list(summaries), _marks(common.columns, [one.dead_columns for one in summaries.values()])
    ratios = _rows(common.columns, [own.usual()[1] for own, *_ in summaries.values()]) / common.usual()[1]
    if (faint := _faint(ratios, dead)).any():
        client, column = np.argwhere(faint)[0]
        log.warning("%s hardly changes on %s. Check that sensor.", common.columns[column], names[client])
    for name, ratios_of_one, usable in zip(names, ratios, ~dead & ~faint, strict=True):
        ratio = float(np.median(ratios_of_one[usable])) if usable.any() else 1.0
        if not 1 / UNLIKE_SIGNALS <= ratio <= UNLIKE_SIGNALS:
            log.warning("The signals of %s are %.2g times the clients' usual size. Check their units.", name, ratio)
            break


def _faint(ratios: np.ndarray, dead: np.ndarray) -> np.ndarray:
    """Mark [client, column] the sensors that give only noise, from their sizes as multiples of the usual ones."""
    # A client in other units has all its signals small, and one with a broken sensor only that one.
    shares = np.where(dead, 0, np.minimum(ratios, 1))
    return np.asarray(~dead & (shares < shares.max(axis=1, keepdims=True) / FAINT_SIGNAL))


def _marks(columns: Sequence[str], named: Sequence[Sequence[str] | None]) -> np.ndarray:
    """Mark [client, column] the columns that each client names."""
    return _rows(columns, [[name in (names or ()) for name in columns] for names in named]).astype(bool)


def _rows(columns: Sequence[str], rows: Sequence[Sequence[float] | np.ndarray]) -> np.ndarray:
    """Return the rows as an array [client, column], even if there are none."""
    return np.array(rows, np.float64).reshape(len(rows), len(columns))
