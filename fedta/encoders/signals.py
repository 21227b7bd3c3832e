"""Agreeing on one encoder of signals, from the one that each client found in its own training data."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from math import floor, log10
from typing import NamedTuple

import numpy as np

from fedta.encoders.units import OTHER_UNIT, accelerometer, factor_between, in_unit
from fedta_hardware import InputError
from fedta_hardware.inputs import DeltaEncoder, ValueEncoder

log = logging.getLogger(__name__)

UNLIKE_SIGNALS = 4  # times as large as another client's. That may be a unit, or a client that moves more
FAINT_SIGNAL = 100  # times less than on another client, at which a sensor gives only noise


class Proposal(NamedTuple):
    """The encoder that suits one client, and the signals that never change there."""

    encoder: DeltaEncoder | ValueEncoder
    dead_columns: Collection[str]


def agreed_encoder(proposals: Mapping[str, Proposal]) -> DeltaEncoder | ValueEncoder:
    """Return the encoder for all these clients. It takes medians, so that one client's fault changes little."""
    first_name, (first, _) = next(iter(proposals.items()))
    encoders = [encoder for encoder, _ in proposals.values()]
    for name, encoder in zip(proposals, encoders, strict=True):
        if encoder.columns != first.columns:
            raise InputError(
                f"{first_name} has the columns {', '.join(first.columns)}, but {name} has "
                f"{', '.join(encoder.columns)}. Name those that all have in data.columns."
            )
    first = replace(first, steady=_steady(proposals, first.columns), gravity=_gravity(proposals))
    if len({replace(one, rate_hz=None, steady=None, gravity=None) for one in encoders}) == 1:
        return first
    sizes = np.array([one.thresholds if isinstance(one, DeltaEncoder) else one.scales for one in encoders])
    usable = _usable(proposals, sizes, first.columns)
    if isinstance(first, DeltaEncoder):
        return replace(first, thresholds=tuple(_median(*pair) or 1.0 for pair in zip(sizes.T, usable.T, strict=True)))
    means = np.array([one.offsets for one in encoders if isinstance(one, ValueEncoder)])
    counted = usable | ~usable.any(axis=0)
    offsets = [float(np.median(own[kept])) for own, kept in zip(means.T, counted.T, strict=True)]
    deviations = np.hypot(sizes * usable, means - offsets)
    return with_rounded(first, offsets, [_median(*pair) or 1.0 for pair in zip(deviations.T, counted.T, strict=True)])


def with_rounded(encoder: ValueEncoder, offsets: list[float], scales: list[float]) -> ValueEncoder:
    """Return the encoder with these offsets and scales, rounded to the two digits of each scale that matter."""
    digits = [1 - floor(log10(scale)) for scale in scales]
    rounded = (tuple(round(float(x), n) + 0.0 for x, n in zip(xs, digits, strict=True)) for xs in (offsets, scales))
    return replace(encoder, offsets=next(rounded), scales=next(rounded))


def _steady(proposals: Mapping[str, Proposal], columns: tuple[str, ...]) -> tuple[str, ...] | None:
    """Return the columns that are steady on any client. One that is only dead there is not, unless it is so on all."""
    if any(encoder.steady is None for encoder, _ in proposals.values()):
        return None
    steady = set.intersection(*(set(encoder.steady or ()) for encoder, _ in proposals.values()))
    for encoder, dead in proposals.values():
        steady |= set(encoder.steady or ()) - set(dead)
    return tuple(name for name in columns if name in steady)


def _gravity(proposals: Mapping[str, Proposal]) -> float | None:
    """Return the size of gravity that the clients share. Refuse one whose accelerometer is in another unit."""
    first, _ = next(iter(proposals.values()))
    felt = {name: encoder.gravity for name, (encoder, _) in proposals.items() if encoder.gravity}
    if not felt:
        return first.gravity
    usual = sorted(felt, key=felt.__getitem__)[len(felt) // 2]
    for name, gravity in felt.items():
        if not 1 / OTHER_UNIT <= gravity / felt[usual] <= OTHER_UNIT:
            columns = ", ".join(first.columns[axis] for axis in accelerometer(first.columns))
            raise InputError(
                f"{columns} are {in_unit(gravity)} on the client {name}, but {in_unit(felt[usual])} on {usual}. "
                f"Multiply those of {name} by {factor_between(gravity, felt[usual]):.4g}."
            )
    return felt[usual]


def _median(sizes: np.ndarray, kept: np.ndarray) -> float:
    return float(np.quantile(sizes[kept], 0.5, method="lower")) if kept.any() else 0.0


def _usable(proposals: Mapping[str, Proposal], sizes: np.ndarray, columns: tuple[str, ...]) -> np.ndarray:
    """Mark [client, column] the sensors that are alive, and warn of any that is faint or in another unit."""
    names = list(proposals)
    dead = np.array([[name in proposal.dead_columns for name in columns] for proposal in proposals.values()])
    # A client in other units has all its signals small, and one with a broken sensor only that one.
    shares = np.where(dead, 0, sizes) / np.where(dead, 1e-300, sizes).max(axis=0)
    if (faint := ~dead & (shares < shares.max(axis=1, keepdims=True) / FAINT_SIGNAL)).any():
        client, column = np.argwhere(faint)[0]
        log.warning(
            "%s hardly changes on %s, which therefore sets no scale for it. Check that sensor.",
            *(columns[column], names[client]),
        )
    usable = ~dead & ~faint
    overall = np.median(sizes[:, usable.all(axis=0)], axis=1) if usable.all(axis=0).any() else np.ones(len(sizes))
    if (ratio := overall.max() / overall.min()) > UNLIKE_SIGNALS:
        large, small = names[overall.argmax()], names[overall.argmin()]
        log.warning("The signals of %s are %.0f times those of %s. Check their units.", large, ratio, small)
    return np.asarray(usable)
