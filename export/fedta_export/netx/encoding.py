"""The attributes that fedta adds to a netx file, which say how recordings become its input and how it is read."""

from math import inf, isfinite
from typing import Any

import h5py
import numpy as np

from fedta_hardware import Encoding, InputError
from fedta_hardware.inputs import IMAGE_ENCODERS, TIME_UNITS, AudioEncoder, DeltaEncoder, Selection, ValueEncoder
from fedta_hardware.network import Output
from fedta_hardware.read_options import ReadOptions

FORMAT = 3  # 2 added graded input, the selection and continuous networks; 3 added the gain control of audio


def write_encoding(attributes: h5py.AttributeManager, encoding: Encoding, output: Output) -> None:
    """Store an encoding, and how the output is read. A setting that is None has no attribute."""
    signal, selection = encoding.delta or encoding.values, encoding.selection
    stored = {
        "fedta_format": FORMAT,
        "dt_seconds": encoding.dt_ns / 1e9,
        "source_dt_seconds": encoding.source_dt_ns / 1e9,
        "input_message_bits": encoding.message_bits,
        "input_shape": encoding.shape,
        "duration_seconds": encoding.duration_ns and encoding.duration_ns / 1e9,
        "encoder": encoding.encoder,
        "time_unit": encoding.time_unit,
        "files": selection.files,
        "label_column": selection.label_column,
        "intervals": selection.intervals,
        "window_seconds": selection.window_ns and selection.window_ns / 1e9,
        "hop_seconds": selection.hop_ns and selection.hop_ns / 1e9,
        "test_people": selection.test_people,
        "typical_seconds": encoding.typical_ns and encoding.typical_ns / 1e9,
        "longest_seconds": encoding.longest_ns and encoding.longest_ns / 1e9,
        "continuous": output.continuous or None,
        "logit_scale": output.logit_scale,
        "logit_scale_calibrated": output.calibrated or None,
    }
    for prefix, settings in (("table", encoding.table), ("signal", signal), ("audio", encoding.audio)):
        stored |= {f"{prefix}_{key}": value for key, value in vars(settings).items()} if settings else {}
    for key, value in stored.items():
        if isinstance(value, tuple) and value and isinstance(value[0], str):
            attributes[key] = np.array(value, h5py.string_dtype())
        elif value is not None:
            attributes[key] = value


def encoding_of(attributes: h5py.AttributeManager) -> Encoding | None:
    """Return the stored encoding, or None if fedta did not write the file. Raise ValueError if it is impossible."""
    if "fedta_format" not in attributes:
        return None
    if attributes["fedta_format"] > FORMAT:
        raise InputError(f"its format is {attributes['fedta_format']}, newer than {FORMAT}. Upgrade fedta.")
    signal = _signal(attributes) if "signal_columns" in attributes else None
    encoding = Encoding(
        shape=tuple(int(size) for size in attributes["input_shape"]),
        dt_ns=round(attributes["dt_seconds"] * 1e9),
        source_dt_ns=round(attributes["source_dt_seconds"] * 1e9),
        message_bits=int(attributes["input_message_bits"]),
        duration_ns=_nanoseconds(attributes.get("duration_seconds")),
        encoder=_text(attributes.get("encoder")),
        time_unit=_text(attributes.get("time_unit")),
        delta=signal if isinstance(signal, DeltaEncoder) else None,
        table=_table_settings(attributes),
        values=signal if isinstance(signal, ValueEncoder) else None,
        typical_ns=_nanoseconds(attributes.get("typical_seconds")),
        longest_ns=_nanoseconds(attributes.get("longest_seconds")),
        audio=_audio(attributes) if "audio_bands" in attributes else None,
        selection=Selection(
            files=_text(attributes.get("files")),
            label_column=_text(attributes.get("label_column")),
            intervals=_text(attributes.get("intervals")),
            window_ns=_nanoseconds(attributes.get("window_seconds")),
            hop_ns=_nanoseconds(attributes.get("hop_seconds")),
            test_people=_texts(attributes.get("test_people")),
        ),
    )
    sizes = *encoding.shape, encoding.dt_ns + 1, encoding.source_dt_ns + 1
    if not (encoding.shape and all(0 < size < 2**62 for size in sizes)):
        raise ValueError("its shape or steps are impossible")
    if encoding.time_unit not in (None, *TIME_UNITS) or encoding.encoder not in (None, *IMAGE_ENCODERS):
        raise ValueError("its time unit or its encoder is unknown")
    return encoding


def output_of(attributes: h5py.AttributeManager) -> Output:
    """Return how the file's output is read."""
    if (scale := attributes.get("logit_scale")) is not None and not 0 < scale < inf:
        raise ValueError("its logit scale is impossible")
    continuous, calibrated = (bool(attributes.get(key)) for key in ("continuous", "logit_scale_calibrated"))
    return Output(continuous, scale and float(scale), calibrated)


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def _texts(values: Any) -> tuple[str, ...] | None:
    return None if values is None else tuple(map(str, values))


def _nanoseconds(seconds: Any) -> int | None:
    if seconds is not None and not 1 <= seconds * 1e9 < 2**62:
        raise ValueError("its duration, window or hop is impossible")
    return None if seconds is None else round(seconds * 1e9)


def _table_settings(attributes: h5py.AttributeManager) -> ReadOptions:
    skipped, header, time, names = (attributes.get(f"table_{key}") for key in vars(ReadOptions()))
    return ReadOptions(
        None if skipped is None else abs(int(skipped)),
        None if header is None else bool(header),
        _text(time),
        _texts(names),
    )


def _signal(attributes: h5py.AttributeManager) -> DeltaEncoder | ValueEncoder:
    columns, rate = tuple(map(str, attributes["signal_columns"])), attributes.get("signal_rate_hz")
    kind = "thresholds" if "signal_thresholds" in attributes else "scales"
    sizes, rate = tuple(map(float, attributes[f"signal_{kind}"])), rate and float(rate)
    if len(sizes) != len(columns) or not all(0 < size < inf for size in (*sizes, rate or 1)):
        raise ValueError(f"its signal {kind} do not match its columns")
    steady, gravity = _texts(attributes.get("signal_steady")), attributes.get("signal_gravity")
    gravity = None if gravity is None else float(gravity)
    if kind == "thresholds":
        return DeltaEncoder(columns, sizes, rate, steady, gravity)
    offsets = tuple(map(float, attributes["signal_offsets"]))
    if len(offsets) != len(columns) or not all(map(isfinite, offsets)):
        raise ValueError("its signal offsets do not match its columns")
    return ValueEncoder(columns, offsets, sizes, rate, steady, gravity)


def _audio(attributes: h5py.AttributeManager) -> AudioEncoder:
    defaults = vars(AudioEncoder())  # format 2 lacks the gain control, and means these
    audio = AudioEncoder(*(type(usual)(attributes.get(f"audio_{key}", usual)) for key, usual in defaults.items()))
    sizes_hold = 0 < audio.hop_samples <= audio.frame_samples <= audio.rate_hz <= 10**6 and 0 < audio.bands <= 1024
    decibels = audio.floor_db, audio.peak_fall_db, audio.background_rise_db, audio.margin_db, audio.quietest_db
    levels_hold = 0 < audio.level_db < inf and all(abs(value) < 1000 for value in decibels)
    if not (sizes_hold and levels_hold and 0 <= audio.low_hz < audio.high_hz <= audio.rate_hz / 2):
        raise ValueError("its audio front end is impossible")
    return audio
