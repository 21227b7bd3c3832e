"""Spikes as bits, in words [sample·step, neuron / 64]: delaying them, and listing them as events."""

from typing import NamedTuple

import numpy as np
from numba import prange

from fedta.kernels.arrays import Array, borrowing, exact_parallel, inner
from fedta.kernels.lanes import WIDTH, bit_count, lowest_bit
from fedta.kernels.linear.rows import Rows


class Spikes(NamedTuple):
    """The spikes that arrive at a layer. All have the same value."""

    words: Array
    value: float

    def listed(self) -> Rows:
        """List every spike."""
        return self.changes(1)[0]

    def changes(self, steps: int) -> tuple[Rows, Array]:
        """List the spikes of samples with this many steps, and return which steps are `relative` to the one before.

        A neuron without a reset fires in long runs, so most steps take fewer events if only those neurons are listed
        that start to fire, and, with a negative value, those that stop.
        """
        starts, relative = _count(self.words, steps)
        events = Rows(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32))
        _list(self.words, relative, self.value, events)
        return events, relative


@inner
def _count(words: Array, steps: int) -> tuple[Array, Array]:
    starts, relative = np.zeros(len(words) + 1, np.int64), np.empty(len(words), np.bool_)
    for first in range(0, len(words), steps):
        for row in range(first, first + steps):
            spikes = changes = 0
            for index in range(words.shape[1]):
                spikes += bit_count(words[row, index])
                changes += bit_count(words[row, index] ^ words[max(row - 1, 0), index])
            relative[row] = row > first and changes < spikes
            starts[row + 1] = starts[row] + (changes if relative[row] else spikes)
    return starts, relative


@exact_parallel
def _list(words: Array, relative: Array, value: float, events: Rows) -> None:
    starts, columns, values = events
    for row in prange(len(words)):
        entry = np.uint64(starts[row])
        for index in range(words.shape[1]):
            firing = words[row, index]
            word = firing ^ words[np.int64(row) - 1, index] if relative[row] else firing
            while word:
                lane = lowest_bit(word)
                columns[entry], values[entry] = index * WIDTH + lane, value * (2 * (firing >> lane & 1) - 1)
                word &= word - 1
                entry += np.uint64(1)


def binary_digits(delay: Array) -> Array:
    """Return words [digit, neuron / 64] that mark the neurons whose delay, in whole steps, has that binary digit."""
    digits = delay >> np.arange(int(delay.max()).bit_length())[:, None] & 1
    return np.packbits(digits, axis=1, bitorder="little").view(np.int64)


@borrowing
def postpone(words: Array, first: int, steps: int, digits: Array) -> None:
    """Delay the bits of the sample that starts at row `first`. A pass for each digit moves 64 neurons at once."""
    for digit in range(len(digits)):
        for t in range(steps - 1, -1, -1):
            row, earlier = np.uint64(first + t), np.uint64(first + max(t - (1 << digit), 0))
            begun = -np.int64(t >= 1 << digit)
            for index in range(words.shape[1]):
                moved = digits[digit, index]
                words[row, index] = words[row, index] & ~moved | words[earlier, index] & moved & begun
