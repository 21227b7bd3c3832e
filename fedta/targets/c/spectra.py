"""What the encoders that measure a frame in each hop share in C: the tables of spectra, and the means of time steps."""

from collections.abc import Sequence
from math import gcd, prod
from typing import NamedTuple, Self

import numpy as np

from fedta.encoders.fixed_point import LOG2, LOG_SUMS
from fedta.encoders.spectrum import Spectrum, Transform
from fedta.targets.c.encoder import RUNTIME, SAMPLES_HEADER, Device
from fedta_export.c import BASE_HEADER, Field, Part, Table
from fedta_hardware import InputError

LONGEST_FRAME = 1 << 16  # samples, so that a bin's number has 16 bits, and the sum of a window's weights 32
NARROW_UNITS = 1 << 16  # in a time step, up to which a sum of levels has 32 bits
HOP_STATE = 5  # numbers, as in fedta_hops.h
HEADERS = BASE_HEADER, SAMPLES_HEADER, *(RUNTIME / f"fedta_{name}.h" for name in ("hops", "products", "hann"))

_SUMS = np.trim_zeros(LOG_SUMS, "b")


class Hops(NamedTuple):
    """The members of a `fedta_hops`."""

    step_ns: int
    first_ns: int
    hop_ns: int
    unit_ns: int
    channels: int
    words: int

    @classmethod
    def of(cls, device: Device, hop_ns: int, first_ns: int = 0) -> Self:
        """Return those for frames with this hop, of which none can be measured before `first_ns`."""
        step_ns = device.encoding.dt_ns
        unit_ns = gcd(step_ns, hop_ns)
        words = 1 if step_ns // unit_ns <= NARROW_UNITS else 2
        return cls(step_ns, first_ns, hop_ns, unit_ns, prod(device.encoding.shape), words)

    @property
    def part(self) -> Part:
        """The state that turns frames into time steps."""
        fields = (
            Field("enc_next_ns", "int64_t", comment="the time of the next row"),
            Field("enc_hops", "int64_t", HOP_STATE),
            Field("enc_frame", "int16_t", self.channels, "the levels of the last hop"),
            Field("enc_totals", "uint32_t", self.channels * self.words, "their sums in this time step"),
        )
        return Part(fields, headers=HEADERS)


def check_frames(kind: str, spectrum: Spectrum, rate_hz: float) -> None:
    """Raise an `InputError` if the frames are too long for the runtime."""
    if (length := spectrum.history - 1) > LONGEST_FRAME:
        raise InputError(
            f'at {rate_hz:g} Hz, a frame of the encoder "{kind}" has {length:,} samples, and C takes at most '
            f"{LONGEST_FRAME:,}. Export it for a lower sample rate."
        )


def logs(floor: int, gain: int) -> tuple[int, int, int]:
    """Return the members of a `fedta_logs` that follow its tables."""
    return len(_SUMS), floor, gain


def transforms_part(name: str, transforms: Sequence[Transform], bands: int) -> Part:
    """Return the tables of some transforms, and the room in which they work. All columns share both."""
    largest = max(transforms, key=lambda transform: transform.size)
    tables = {"sines": largest.sines[: largest.size // 4 + 1], "log2": LOG2, "log_sums": _SUMS}
    for n, transform in enumerate(transforms):
        runs = [np.trim_zeros(weights) for weights in transform.weights]
        tables[f"hann_{n}"] = transform.window.half
        tables[f"bands_{n}"] = np.c_[transform.numbers, transform.bins[:, 0], [len(run) for run in runs]]
        tables[f"band_weights_{n}"] = np.concatenate(runs)
    fields = (
        Field("enc_parts", "int32_t", largest.size + 2, "room for the FFT"),
        Field("enc_found", "int32_t", bands, "the log power of each band"),
    )
    stored = tuple(Table.of(f"{name}_{key}", values, "uint16_t") for key, values in tables.items())
    return Part(fields, stored, headers=(RUNTIME / "fedta_spectrum.h",))
