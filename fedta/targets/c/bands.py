"""The encoders "bands" and "rhythm" in C. The latter is the levels of the former, and a detector of pulses."""

from collections.abc import Sequence
from math import ceil
from types import SimpleNamespace

import numpy as np

from fedta.encoders import pulses
from fedta.encoders.bands import BandsEncoder
from fedta.encoders.fixed_point import FRACTION_BITS
from fedta.encoders.framing import gap_ns, measured_rate
from fedta.encoders.rhythm import RhythmEncoder
from fedta.encoders.spectrum import Spectrum, spectrum_at
from fedta.readers.recording import GAP_NS
from fedta.targets.c.encoder import CLOCK_HEADER, RUNTIME, Device, EncoderPart, render
from fedta.targets.c.spectra import Hops, check_frames, logs, transforms_part
from fedta_export.c import Field, Part, Table
from fedta_hardware import Encoding, InputError

COLUMN_STATE = 4  # numbers before a column's ring, as in fedta_columns.h
LONGEST_PERIOD_NS = 4 * 10**9  # which has 32 bits
PULSE_FOUND_NS = 155_000_000  # after a heartbeat's R wave: the median in the training half of the MIT-BIH records
MOST_WAITING_TICKS = 62  # for which a pulse is remembered, in 64 bits
# In place of a level's window, for a signal that is too slow to need one.
LAST_SAMPLE = SimpleNamespace(
    length_ns=0, half=[1 << FRACTION_BITS] * 2, length=1, width=2, places=1, place_ns=1, rounding_ns=0
)


def part(encoder: BandsEncoder | RhythmEncoder, device: Device) -> EncoderPart:
    """Return the C that turns signals into levels, row by row."""
    if isinstance(encoder, RhythmEncoder):
        return _part(encoder.kind, encoder.of_levels, device, encoder.waves, _wait_ns(encoder, device.encoding))
    return _part(encoder.kind, encoder, device, [], None)


def _part(kind: str, encoder: BandsEncoder, device: Device, pulsed: Sequence[int], wait_ns: int | None) -> EncoderPart:
    name, rate_hz, columns = device.name, device.rate_hz, len(encoder.columns)
    assert rate_hz
    longest = max(encoder.analyses, key=lambda analysis: analysis.level_ns)  # they differ in nothing else
    spectrum = spectrum_at(longest, _measured_hz(kind, encoder, rate_hz))
    check_frames(kind, spectrum, rate_hz)
    hops, stride = Hops.of(device, encoder.hop_ns, longest.longest_ns), COLUMN_STATE + spectrum.history
    fields = (
        Field("enc_last_ns", "int64_t", comment="the time of the last row"),
        Field("enc_end_ns", "int64_t", comment="until which it lasts"),
        Field("enc_phase", "uint32_t"),
        Field("enc_sampled_ns", "int64_t", columns, "the time of each column's last sample"),
        Field("enc_columns", "int32_t", columns * stride, "and its recent samples"),
    )
    whole = hops.part + Part(fields, headers=(CLOCK_HEADER, RUNTIME / "fedta_columns.h"))
    level = (spectrum.level or LAST_SAMPLE) if encoder.leveled else None
    if level:
        whole += _levels_part(name, encoder, level.half)
    if spectrum.transforms:
        whole += _bands_part(name, encoder, spectrum)
    pulse_state = len(pulses.start())
    if pulsed:
        whole += Part(
            (Field("enc_pulses", "int32_t", len(pulsed) * pulse_state),), headers=(RUNTIME / "fedta_pulses.h",)
        )
    if wait_ns is not None:
        whole += Part((Field("enc_waiting", "uint64_t", comment="marks the pulses whose windows have not ended"),))
    code = render(
        "bands.c.j2",
        name=name,
        hops=hops,
        clock=device.clock,
        gap_ns=gap_ns(longest),
        size=spectrum.history,
        stride=stride,
        columns=columns,
        level=level,
        levels=len(encoder.leveled),
        transforms=spectrum.transforms,
        logs=logs(encoder.gains.floor, encoder.gains.of_bands),
        bands=encoder.bands,
        pulsed=pulsed,
        pulse_state=pulse_state,
        wait_ns=wait_ns,
    )
    return EncoderPart(whole + Part(code=code), scaling=encoder.scaling, finds_points=wait_ns is not None)


def _wait_ns(encoder: RhythmEncoder, encoding: Encoding) -> int | None:
    """Return the time from finding a pulse to the end of its window, or None if the device cannot answer by itself."""
    selection = encoding.selection
    if not (selection.only_at_points and encoder.labelled_pulses):
        return None
    assert selection.window_ns and selection.before_ns is not None
    wait_ns = selection.window_ns - selection.before_ns - PULSE_FOUND_NS
    return wait_ns if -pulses.TICK_NS <= wait_ns <= MOST_WAITING_TICKS * pulses.TICK_NS - encoding.dt_ns else None


def _measured_hz(kind: str, encoder: BandsEncoder, rate_hz: float) -> float:
    """Return the rate for which Python makes its tables. It measures that from the first rows' times."""
    shortest = min(encoder.analyses, key=lambda analysis: analysis.longest_ns)
    first_ns = max(shortest.longest_ns, GAP_NS)
    times_ns = np.rint(np.arange(ceil(first_ns * rate_hz / 1e9) + 1) / rate_hz * 1e9).astype(np.int64)
    measured_hz, _ = measured_rate(times_ns[times_ns < first_ns])
    if not measured_hz or 1e9 / rate_hz > min(gap_ns(shortest), LONGEST_PERIOD_NS):
        raise InputError(
            f'at {rate_hz:g} Hz, the frames of the encoder "{kind}" have too few samples for C. Export it for a higher '
            "sample rate."
        )
    return measured_hz


def _levels_part(name: str, encoder: BandsEncoder, half: Sequence[int] | np.ndarray) -> Part:
    drifts = [encoder.drift if encoder.levels[column] == "changes" else 0 for column in encoder.leveled]
    tables = (
        Table.of(f"{name}_level_hann", half, "uint16_t"),
        Table.of(f"{name}_leveled", encoder.leveled),
        Table.of(f"{name}_level_gains", encoder.gains.of_levels[encoder.leveled], "int32_t"),
        Table.of(f"{name}_drifts", drifts),
    )
    return Part(tables=tables)


def _bands_part(name: str, encoder: BandsEncoder, spectrum: Spectrum) -> Part:
    offsets = encoder.gains.offsets.copy()
    for transform in spectrum.transforms:  # C leaves the gain of the FFT in its log powers
        offsets[:, transform.numbers] += transform.log_gain
    own = Part(tables=(Table.of(f"{name}_band_offsets", offsets, "int32_t"),), headers=(RUNTIME / "fedta_bands.h",))
    return transforms_part(name, spectrum.transforms, encoder.bands) + own
