"""The arithmetic of a short-time spectrum, in whole numbers alone, so that a microcontroller can repeat it exactly.

Every product is of a 32-bit value and a 15-bit fraction from a table, but for the squares and the sums, which have 64
bits. A shift to the right rounds down. Loops over `lane` do the same for several frames, which lets the compiler use
vector instructions; one frame at a time gives the same numbers.
"""

import numpy as np
from numba import njit

from fedta_hardware.inputs import TOP_LEVEL

MISSING = np.iinfo(np.int32).min  # in place of a sample, as `Scaling` gives it, or of a log power or a mean
SAMPLE_BITS = 30  # a sample lies within ±2^30
FRACTION_BITS = 15  # of windows, sines and band weights
POWER_SHIFT = 14  # makes room for the band weights in 64 bits
LOG_BITS = 12  # a log power is log2 of a power, with so many bits after the point
LOG_PER_DB = (1 << LOG_BITS) / (10 * np.log10(2))
GAIN_BITS = 16  # after the point, in what turns a log power into a level
FRAME_BITS = 8  # after the point, in the levels of a frame
LANES = 32

# log2 of the eight bits after a number's highest, and what a smaller power adds to a log power, by their distance.
LOG2 = np.rint(np.log2(1 + (np.arange(256) + 0.5) / 256) * (1 << LOG_BITS)).astype(np.int32)
LOG_SUMS = np.rint(np.log2(1 + 2 ** -((np.arange(512) + 0.5) / 32)) * (1 << LOG_BITS)).astype(np.int32)


@njit(cache=True, inline="always")
def _bit_length(value: int) -> int:
    """Return how many bits a number that is not negative has."""
    bits = 0
    for step in (32, 16, 8, 4, 2, 1):
        if value >> (bits + step):
            bits += step
    return bits + (value > 0)


@njit(cache=True, inline="always")
def _log2(power: int) -> int:
    """Return the log power, from the highest bit and the eight after it. Zero counts as one."""
    power = max(power, 1)
    whole = _bit_length(power) - 1
    leading = power >> (whole - 8) if whole >= 8 else power << (8 - whole)
    return int((whole << LOG_BITS) + LOG2[leading - 256])


@njit(cache=True, inline="always")
def log_sum(first: int, second: int) -> int:
    """Return the log of the sum of two powers, from their logs."""
    distance = abs(first - second) >> (LOG_BITS - 5)
    return int(max(first, second) + (LOG_SUMS[distance] if distance < len(LOG_SUMS) else 0))


def level_gain(level_db: float) -> int:
    """Return the `gain` at which one level is so many decibels."""
    return round((1 << (FRAME_BITS + GAIN_BITS)) / (level_db * LOG_PER_DB))


@njit(cache=True, inline="always")
def band_level(log_power: int, floor: int, gain: int) -> int:
    """Return what a frame holds for a log power, to which that of the floor is added."""
    return clipped(log_sum(log_power, floor) * gain >> GAIN_BITS)


@njit(cache=True, inline="always")
def clipped(level: int) -> int:
    """Return the nearest level that a frame can hold."""
    return min(max(level, -TOP_LEVEL << FRAME_BITS), TOP_LEVEL << FRAME_BITS)


@njit(cache=True, inline="always")
def _mean(frame: np.ndarray, window: np.ndarray) -> int:
    total = weight = 0
    for n in range(len(window)):
        total += np.int64(frame[n]) * window[n]
        weight += window[n]
    return (total + weight // 2) // weight


@njit(cache=True)
def window_means(samples: np.ndarray, stops: np.ndarray, phases: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Return the weighted mean of each frame, which ends before `samples[stop]` and is weighted by `windows[phase]`."""
    means, length = np.empty(len(stops), np.int32), windows.shape[1]
    for n, stop in enumerate(stops):
        means[n] = _mean(samples[stop - length : stop], windows[phases[n]])
    return means


@njit(cache=True)
def log_powers(
    samples: np.ndarray,
    stops: np.ndarray,
    phases: np.ndarray,
    windows: np.ndarray,
    sines: np.ndarray,
    weights: np.ndarray,
    bins: np.ndarray,
) -> np.ndarray:
    """Return the log power [frame, band] of frames as in `window_means`, times the factor that `log_gain` gives.

    `sines` holds three quarters of a cycle of the FFT's size. A band sums `weights[band, bin]` times each bin's power,
    from `bins[band, 0]` up to `bins[band, 1]`.
    """
    size, length = 2 * (weights.shape[1] - 1), windows.shape[1]
    logs, shifts = np.empty((len(stops), len(weights)), np.int32), np.zeros(LANES, np.int64)
    places = _places(size)
    parts, powers = np.empty((size, LANES), np.int32), np.empty((size // 2 + 1, LANES), np.int64)
    total, frame = np.empty(LANES, np.int64), np.empty(length, np.int32)
    for first in range(0, len(stops), LANES):
        lanes = min(LANES, len(stops) - first)
        parts[:] = 0
        for lane in range(lanes):
            stop = stops[first + lane]
            shifts[lane] = _prepare(samples[stop - length : stop], windows[phases[first + lane]], size, frame)
            for n in range(length):
                parts[places[n], lane] = frame[n]
        _transform(parts, sines, lanes)
        _square(parts, sines, lanes, powers)
        for band in range(len(weights)):
            total[:] = 0
            for k in range(bins[band, 0], bins[band, 1]):
                weight = weights[band, k]
                for lane in range(lanes):
                    total[lane] += powers[k, lane] * weight
            for lane in range(lanes):
                logs[first + lane, band] = _log2(total[lane]) - (shifts[lane] << (LOG_BITS + 1))
    return logs


def log_gain(size: int, window_energy: float) -> int:
    """Return what must be taken from `log_powers` to leave the mean square of a band's part of the samples."""
    # The frame is divided by twice the size, and its spectrum is doubled. Half of the power is at negative frequencies.
    factor = 2.0 ** (FRACTION_BITS - POWER_SHIFT) / size**2 * size * window_energy / 2
    return round(np.log2(factor) * (1 << LOG_BITS))


@njit(cache=True, inline="always")
def _prepare(samples: np.ndarray, window: np.ndarray, size: int, frame: np.ndarray) -> int:
    """Fill in the frame without its mean, windowed, and as large as the FFT allows. Return the bits that it grew by.

    So a faint vibration on a large offset is as precise as a strong one.
    """
    mean, largest = _mean(samples, window), 0
    for n in range(len(window)):
        largest |= abs(samples[n] - mean)
    grown = SAMPLE_BITS - _bit_length(largest)
    up, down, headroom = max(grown, 0), max(-grown, 0), _bit_length(size)
    for n in range(len(window)):
        frame[n] = _product((samples[n] - mean) << up >> down, window[n]) >> (FRACTION_BITS + headroom)
    return grown


@njit(cache=True)
def _places(size: int) -> np.ndarray:
    """Return where each sample goes: two make a complex number, and those are put in bit-reversed order."""
    places = np.zeros(size, np.uint32)
    for pair in range(1, size // 2):
        places[2 * pair] = (places[pair & ~1] >> 2 << 1) + (pair & 1) * (size // 2)
    places[1::2] = places[::2] + 1
    return places


@njit(cache=True, inline="always")
def _product(value: int, factor: int) -> int:
    return int(np.int64(np.int32(value)) * np.int64(np.int32(factor)))


@njit(cache=True, inline="always")
def _rotated(real: int, imaginary: int, cosine: int, sine: int) -> tuple[int, int]:
    """Return a complex number turned clockwise by an angle."""
    return (
        (_product(real, cosine) + _product(imaginary, sine)) >> FRACTION_BITS,
        (_product(imaginary, cosine) - _product(real, sine)) >> FRACTION_BITS,
    )


@njit(cache=True)
def _transform(parts: np.ndarray, sines: np.ndarray, lanes: int) -> None:
    """Do a radix-2 FFT in place. Even rows are real parts, and odd rows imaginary ones."""
    size, span = len(parts), 2
    while span < size:
        for offset in range(0, span, 2):
            turn = offset * size // (2 * span)
            sine, cosine = sines[turn], sines[turn + size // 4]
            for a in range(offset, size, 2 * span):
                b = a + span
                for lane in range(lanes):
                    real, imaginary = _rotated(parts[b, lane], parts[b + 1, lane], cosine, sine)
                    old_real, old_imaginary = parts[a, lane], parts[a + 1, lane]
                    parts[a, lane], parts[a + 1, lane] = old_real + real, old_imaginary + imaginary
                    parts[b, lane], parts[b + 1, lane] = old_real - real, old_imaginary - imaginary
        span *= 2


@njit(cache=True)
def _square(parts: np.ndarray, sines: np.ndarray, lanes: int, powers: np.ndarray) -> None:
    """Untangle twice the real frame's spectrum from that of its pairs of samples, and fill in the bins' powers.

    One rotation serves a bin and its mirror image about the middle one.
    """
    size = len(parts)
    for k in range(size // 4 + 1):
        a, b = 2 * k, (size - 2 * k) % size
        sine, cosine = sines[k], sines[k + size // 4]
        for lane in range(lanes):
            real, imaginary = parts[a, lane] + parts[b, lane], parts[a + 1, lane] - parts[b + 1, lane]
            odd = _rotated(parts[a + 1, lane] + parts[b + 1, lane], parts[b, lane] - parts[a, lane], cosine, sine)
            powers[k, lane] = _power(real + odd[0], imaginary + odd[1])
            powers[size // 2 - k, lane] = _power(real - odd[0], imaginary - odd[1])


@njit(cache=True, inline="always")
def _power(real: int, imaginary: int) -> int:
    return (_product(real, real) + _product(imaginary, imaginary)) >> POWER_SHIFT
