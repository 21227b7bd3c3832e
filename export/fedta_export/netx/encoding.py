"""The attributes that fedta adds to a netx file, which say how recordings become its input and how it is read."""

from math import inf
from typing import Any

import h5py
import numpy as np
from pydantic import TypeAdapter

from fedta_hardware import Encoding, InputError
from fedta_hardware.inputs import TIME_UNITS, Selection, StoredEncoder
from fedta_hardware.network import Output
from fedta_hardware.read_options import GROUPING, NO_COLUMN, ReadOptions

FORMAT = 3  # 2 added graded input, the selection and continuous networks; 3 made the encoder one JSON record
OPTIONS = {  # the attribute of each of the options for reading
    "time_unit": "time_unit",
    "rate_hz": "signal_rate_hz",
    "units": "signal_units",
    **{key: f"table_{key}" for key in ("skip_lines", "header", "time_column", "column_names", "sheet", *GROUPING)},
}
# Attributes of formats 1 and 2 that look like an encoder's settings. Those of audio never had other values.
NO_SETTINGS = ("signal_rate_hz", "audio_rate_hz", "audio_frame_samples", "audio_hop_samples")
ENCODER = TypeAdapter(StoredEncoder)
LABELS = TypeAdapter(dict[str, tuple[str, ...]])


def write_encoding(attributes: h5py.AttributeManager, encoding: Encoding, output: Output) -> None:
    """Store an encoding, and how the output is read. A setting that is None has no attribute."""
    selection = encoding.selection
    stored = {
        "fedta_format": FORMAT,
        "dt_seconds": encoding.dt_ns / 1e9,
        "source_dt_seconds": encoding.source_dt_ns / 1e9,
        "input_message_bits": encoding.message_bits,
        "input_shape": encoding.shape,
        "duration_seconds": encoding.duration_ns and encoding.duration_ns / 1e9,
        "encoder": ENCODER.dump_json(encoding.encoder).decode(),
        "files": selection.files,
        "label_column": selection.label_column,
        "intervals": selection.intervals,
        "window_seconds": selection.window_ns and selection.window_ns / 1e9,
        "hop_seconds": selection.hop_ns and selection.hop_ns / 1e9,
        "test_people": selection.test_people,
        "before_seconds": selection.before_ns and selection.before_ns / 1e9,
        "labels": LABELS.dump_json(dict(selection.labels)).decode() if selection.labels else None,
        "leave_out": selection.leave_out or None,
        "typical_seconds": encoding.typical_ns and encoding.typical_ns / 1e9,
        "longest_seconds": encoding.longest_ns and encoding.longest_ns / 1e9,
        "training_rate_hz": encoding.rate_hz,
        "column_order": encoding.column_order,
        "continuous": output.continuous or None,
        "logit_scale": output.logit_scale,
        "logit_scale_calibrated": output.calibrated or None,
    }
    stored |= {OPTIONS[key]: value for key, value in encoding.options.stated().items()}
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
    encoding = Encoding(
        shape=tuple(int(size) for size in attributes["input_shape"]),
        dt_ns=round(attributes["dt_seconds"] * 1e9),
        source_dt_ns=round(attributes["source_dt_seconds"] * 1e9),
        message_bits=int(attributes["input_message_bits"]),
        duration_ns=_nanoseconds(attributes.get("duration_seconds")),
        encoder=_old_encoder(attributes)
        if attributes["fedta_format"] < 3
        else ENCODER.validate_json(attributes["encoder"]),
        options=_options(attributes),
        typical_ns=_nanoseconds(attributes.get("typical_seconds")),
        longest_ns=_nanoseconds(attributes.get("longest_seconds")),
        rate_hz=float(attributes["training_rate_hz"]) if "training_rate_hz" in attributes else None,
        column_order=_texts(attributes.get("column_order")),
        selection=Selection(
            files=_text(attributes.get("files")),
            label_column=_text(attributes.get("label_column")),
            intervals=_text(attributes.get("intervals")),
            window_ns=_nanoseconds(attributes.get("window_seconds")),
            hop_ns=_nanoseconds(attributes.get("hop_seconds")),
            test_people=_texts(attributes.get("test_people")),
            before_ns=0 if attributes.get("before_seconds") == 0 else _nanoseconds(attributes.get("before_seconds")),
            labels=tuple(LABELS.validate_json(attributes.get("labels", "{}")).items()),
            leave_out=_texts(attributes.get("leave_out")) or (),
        ),
    )
    sizes = *encoding.shape, encoding.dt_ns + 1, encoding.source_dt_ns + 1
    if not (encoding.shape and all(0 < size < 2**62 for size in sizes)):
        raise ValueError("its shape or steps are impossible")
    if encoding.rate_hz is not None and not 0 < encoding.rate_hz < inf:
        raise ValueError("its sample rate is impossible")
    return encoding


def output_of(attributes: h5py.AttributeManager) -> Output:
    """Return how the file's output is read."""
    scale = attributes.get("logit_scale")
    if scale is not None and not 0 < scale < inf:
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


def _options(attributes: h5py.AttributeManager) -> ReadOptions:
    stated = {key: np.asarray(attributes[name]).tolist() for key, name in OPTIONS.items() if name in attributes}
    if attributes["fedta_format"] < 3:  # each of its training files was one trial of one person
        stated |= dict.fromkeys(GROUPING, NO_COLUMN)
    options = TypeAdapter(ReadOptions).validate_python(stated)
    if options.time_unit not in (None, *TIME_UNITS) or not 0 < (options.rate_hz or 1) < inf:
        raise ValueError("its time unit or its sample rate is impossible")
    if (options.skip_lines or 0) < 0:
        raise ValueError("it skips a negative number of lines")
    return options


def _old_encoder(attributes: h5py.AttributeManager) -> StoredEncoder:
    """Return the encoder of a file of format 1 or 2, which has an attribute for each setting."""
    settings = {
        key.partition("_")[2]: np.asarray(value).tolist()
        for key, value in attributes.items()
        if key.startswith(("signal_", "audio_")) and key not in NO_SETTINGS
    }
    if "thresholds" in settings:
        return StoredEncoder("delta", False, settings | {"integer": False})
    if settings:
        return StoredEncoder("log-mel" if "bands" in settings else "value", True, settings | {"integer": False})
    return StoredEncoder(str(attributes.get("encoder", "events")))
