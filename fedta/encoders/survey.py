"""What one client finds out about the frequencies in its training samples. `choice` decides from such surveys."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from fedta.encoders.layout import RESOLVED, hop_of, least_step
from fedta.encoders.periodogram import GRID_HZ, LEAST_ROWS, Periodogram, bridged
from fedta.encoders.probe import error_of, folds_of
from fedta.encoders.signals import Survey

MOVEMENT_HZ = 20.0  # below this, much power is no sign of a vibration: a walk has that too
ALIASED = 0.5  # of the slow power, at which aliases spoil a mean. White noise has 0.3
SLOW_EDGES = np.array([0, 1 / 8, 1 / 4, 1 / 2, 1])  # as shares of the fastest frequency that a time step shows
FAST_BANDS, PARTS = 8, 4  # the features of a column: its powers above that frequency, and its means over time
# A time step may show an oscillation whose frequency a network still hardly learns, as that of a brain rhythm. That is
# one which is faster than a gait and has several cycles in a sample, or else has very many.
GAIT_HZ, SEVERAL_CYCLES, MANY_CYCLES = 4.0, 5, 40
STANDS_OUT = 10  # times the power
LEAST_IN_CLASS = 6  # samples, for the probe
# The probe's errors are 1 at chance.
TELLING = 0.75  # the error below which features tell something
CLEAR_GAIN, SMALL_GAIN = 0.15, 0.02


class Sample(NamedTuple):
    """One training sample's raw signals."""

    label: int  # -1 for none
    person: str
    recording: int  # -1 for a clip, which may have been cut from the same recording as any other
    values: np.ndarray  # [column, row], with NaN where one is missing
    rate_hz: float  # of the rows
    column_rates_hz: np.ndarray  # 0 for a column without values


class _Measured(NamedTuple):
    """What is kept of a sample, with a row for each column. Stacked, each field has the samples first."""

    rates_hz: np.ndarray
    mean: np.ndarray
    shape: np.ndarray  # the means of its parts, less its own
    slow: np.ndarray  # powers in bands that the coarsest time step shows
    fast: np.ndarray  # and in those that it does not
    calm: np.ndarray  # powers in bands below the oscillations
    oscillations: np.ndarray  # and in theirs, up to the Nyquist rate
    variance: np.ndarray
    vibration: np.ndarray  # the power that is too fast both for the time step and for a movement
    aliased: np.ndarray
    above_level: np.ndarray  # the power that the level of "bands" would not pass
    decibels: np.ndarray  # between the frequencies of `GRID_HZ`


def vibration_hz(step_seconds: float, sample_seconds: float) -> float:
    """Return the frequency above which a signal counts as a vibration."""
    return max(0.5 / max(step_seconds, least_step(sample_seconds)), MOVEMENT_HZ)


def surveyed(samples: Iterable[Sample], steps_seconds: tuple[float, float], sample_seconds: float) -> Survey | None:
    """Survey samples of about this length, for the finest and the coarsest time step. None means too few rows."""
    finest, step = steps_seconds[0], max(steps_seconds[1], least_step(sample_seconds))
    kept = [sample for sample in samples if sample.values.shape[1] >= LEAST_ROWS and sample.column_rates_hz.any()]
    if not kept:
        return None
    highest_hz, level_hz = max(one.column_rates_hz.max() for one in kept), 0.25 / hop_of(finest, sample_seconds)
    with np.errstate(all="ignore"):
        each = [_measured(one, step, highest_hz, level_hz, sample_seconds) for one in kept]
        found = _Measured(*(np.array(field) for field in zip(*each, strict=True)))
        variance, vibration, aliased, above_level, slow = map(
            _usual, (found.variance, found.vibration, found.aliased, found.above_level, found.slow.sum(axis=2))
        )
        between = _usual((found.mean - np.median(found.mean, axis=0)) ** 2)
        needs_bands, oscillates, needs_offsets, levels = _probed(kept, found, vibration > variance / 2)
    if oscillates:
        needs_bands = True
    elif highest_hz * step <= RESOLVED:
        needs_bands = None
    elif (aliased > ALIASED * (slow + between)).any():
        needs_bands = True
    rates_hz = np.ma.masked_equal(found.rates_hz, 0).min(axis=0).filled(0)
    decibels = np.ma.masked_invalid(found.decibels).mean(axis=0, dtype=float).round(1)
    return Survey(
        lowest_hz=tuple(rates_hz.tolist()),
        highest_hz=float(highest_hz),
        finest_step=finest,
        coarsest_step=step,
        sample_seconds=sample_seconds,
        needs_bands=needs_bands,
        needs_offsets=needs_offsets,
        needed_levels=levels,
        variances=tuple(variance.tolist()),
        between=tuple(between.tolist()),
        vibrations=tuple(vibration.tolist()),
        above_level=tuple(above_level.tolist()),
        decibels=tuple(decibels.ravel().tolist()),
        pulsed=(0,) * len(rates_hz),
    )


def check_survey(survey: Survey, columns: int) -> None:
    """Raise ValueError if a device's survey does not fit its columns, or is too extreme to compute with."""
    each = (survey.lowest_hz, survey.variances, survey.between, survey.vibrations, survey.above_level, survey.pulsed)
    lengths = {*map(len, each), len(survey.needed_levels), len(survey.decibels) / (len(GRID_HZ) - 1)}
    if lengths != {columns}:
        raise ValueError("needs a survey of each column")
    sizes = (survey.highest_hz, survey.finest_step, survey.coarsest_step, survey.sample_seconds)
    if not all(1e-10 < size < 1e10 for size in sizes) or not all(abs(db or 0) < 2500 for db in survey.decibels):
        raise ValueError("needs rates and powers of a usual size")


def _measured(sample: Sample, step: float, highest_hz: float, level_hz: float, sample_seconds: float) -> _Measured:
    values, shown_hz, nyquist = bridged(sample.values), 0.5 / step, sample.column_rates_hz[:, None] / 2
    spectrum, mean = Periodogram.of(values, sample.rate_hz), values.mean(axis=1)
    fast_edges = np.geomspace(shown_hz, max(highest_hz / 2, shown_hz), FAST_BANDS + 1)
    calm_hz = float(np.clip(GAIT_HZ * sample_seconds, SEVERAL_CYCLES, MANY_CYCLES)) / sample_seconds
    oscillation_edges = np.geomspace(calm_hz, max(highest_hz / 2, calm_hz), FAST_BANDS + 1)
    return _Measured(
        sample.column_rates_hz,
        mean,
        np.stack([part.mean(axis=1) - mean for part in np.array_split(values, PARTS, axis=1)], axis=1),
        spectrum.between(shown_hz * SLOW_EDGES),
        np.where(fast_edges[:-1] < nyquist, spectrum.between(fast_edges), np.nan),
        spectrum.between(calm_hz * SLOW_EDGES),
        np.where(oscillation_edges[:-1] < nyquist, spectrum.between(oscillation_edges), np.nan),
        spectrum.powers.sum(axis=1),
        spectrum.above(vibration_hz(step, sample_seconds)),
        spectrum.aliased(step),
        spectrum.above(level_hz),
        np.where(GRID_HZ[1:] <= nyquist, 10 * np.log10(spectrum.between(GRID_HZ)), np.nan).astype(np.float32),
    )


def _usual(powers: np.ndarray) -> np.ndarray:
    """Return each column's mean power, in which the largest few samples count no more than the next."""
    powers = np.nan_to_num(powers, posinf=0).clip(max=1e200)
    return np.asarray(np.minimum(powers, np.quantile(powers, 0.98, axis=0, method="lower")).mean(axis=0))


def _probed(
    samples: list[Sample], found: _Measured, vibrates: np.ndarray
) -> tuple[bool | None, bool, bool | None, tuple[Literal[0, 1, 2], ...]]:
    """Return whether the classes need what is fast, the oscillations and the offsets, and the `needed_levels`.

    None means too few classes.

    An offset that drifts tells the recordings apart, and so their classes too, until a new recording comes. So it
    counts only if it holds across people or recordings, or if there is nothing else to go by.
    """
    labels, people, recordings = (np.array(field) for field in list(zip(*samples, strict=True))[:3])
    enough = (labels >= 0) & (np.bincount(labels + 1)[labels + 1] >= LEAST_IN_CLASS)
    if len(set(labels[enough])) < 2:
        return None, False, None, tuple(0 for _ in vibrates)
    folds, across = folds_of(labels[enough], people[enough], recordings[enough])
    clear = max(CLEAR_GAIN, 2 / np.sqrt(enough.sum()))

    def error(*parts: np.ndarray) -> float:
        return error_of(np.hstack([part.reshape(len(labels), -1) for part in parts])[enough], labels[enough], folds)

    changes = (found.shape, found.slow)
    without_offsets, with_offsets = error(*changes, found.fast), error(found.mean, *changes, found.fast)
    by_offsets = error(found.mean)
    if across:
        gain = min(by_offsets, error(found.mean, *changes)) - min(with_offsets, without_offsets)
    else:
        gain = error(*changes) - without_offsets
    needs_bands = gain > clear or (vibrates.any() and error(found.fast[:, vibrates]) < min(TELLING, 1 - clear))
    calm = (found.shape, found.calm)
    without_oscillations = min(error(*calm), error(found.mean, *calm)) if across else error(*calm)
    # "value" loses none of them, so their gain must be twice as sure.
    oscillates = without_oscillations - error(*calm, found.oscillations) > max(CLEAR_GAIN, 4 / np.sqrt(enough.sum()))
    needs_offsets = by_offsets < TELLING and without_offsets - with_offsets > (SMALL_GAIN if across else clear)
    levels: list[Literal[0, 1, 2]] = []
    # A slow signal stands out from the band above it, whereas the low end of a muscle's noise does not.
    moves = _usual(found.slow.sum(axis=2)) > STANDS_OUT * _usual(found.fast[..., 0])
    moves |= error(found.fast) - without_offsets > clear
    for column in range(len(vibrates)):
        if without_offsets - with_offsets > clear and error(found.mean[:, column]) < TELLING:
            levels.append(2)
        else:
            levels.append(1 if moves[column] and error(*(part[:, column] for part in changes)) < TELLING else 0)
    return bool(needs_bands), bool(oscillates), bool(needs_offsets), tuple(levels)
