"""The global model as a safetensors file. A checkpoint is the same file with more in it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from fedta.config import Config
from fedta.model.global_model import GlobalModel
from fedta.neurons.base import State, all_finite
from fedta_export.atomic import replacing
from fedta_hardware import InputError

FORMAT = 1


class Stored(NamedTuple):
    model: GlobalModel
    tensors: State
    notes: dict[str, Any]


def save_model(path: Path, model: GlobalModel, tensors: State | None = None, **notes: Any) -> None:
    """`tensors` and `notes` are stored beside the model, and `load_model` hands them back."""
    header, stored = model_parts(model)
    save_tensors(path, header | {"notes": notes}, stored | prefixed("extra", tensors or {}))


def load_model(path: Path) -> Stored:
    with opened_tensors(path) as (header, stored):
        return Stored(model_from_parts(header, stored), within("extra", stored), header["notes"])


def model_parts(model: GlobalModel) -> tuple[dict[str, Any], State]:
    """Plain values, and tensors."""
    stored = prefixed("parameters", model.parameters)
    for dt_ns, statistics in model.statistics.items():
        stored |= prefixed(f"statistics/{dt_ns}", statistics)
    return {
        "config": model.config.model_dump(exclude_none=True),
        "statistics": sorted(model.statistics),
        **{name: getattr(model, name) for name in ("shape", "classes", "longest_ns", "dt_ns", "rounds")},
    }, stored


def model_from_parts(header: dict[str, Any], stored: State) -> GlobalModel:
    model = GlobalModel(
        config=Config.model_validate(header["config"]),
        shape=tuple(header["shape"]),
        classes=tuple(header["classes"]),
        parameters=within("parameters", stored),
        statistics={dt_ns: within(f"statistics/{dt_ns}", stored) for dt_ns in header["statistics"]},
        **{name: header[name] for name in ("longest_ns", "dt_ns", "rounds")},
    )
    model.network_at(model.dt_ns)  # checks names and shapes
    return model


def save_tensors(path: Path, header: dict[str, Any], tensors: State) -> None:
    # Written by us, since safetensors would leave a temporary file of its own after a kill.
    content = save(on_host(tensors), {"fedta": json.dumps({"format": FORMAT} | header)})
    try:
        with replacing(path) as temporary:
            temporary.write_bytes(content)
    except OSError as error:
        raise OSError(f"{path} cannot be written: {error.strerror}. What it held before is kept.") from None


@contextmanager
def opened_tensors(path: Path) -> Iterator[tuple[dict[str, Any], State]]:
    """A key that the block misses also counts as damage."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["fedta"])
            stored = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
        if header["format"] > FORMAT:
            raise InputError(f"{path} has format {header['format']}, newer than {FORMAT}. Upgrade fedta.")
        if not all_finite(stored):
            raise ValueError("it holds NaN or infinity")
        yield header, stored
    except InputError:
        raise
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is no fedta model ({str(error).splitlines()[0]})") from None


def on_host(tensors: State) -> State:
    """Copies that share no memory, as safetensors wants them."""
    return {name: value.detach().to("cpu", copy=True).contiguous() for name, value in tensors.items()}


def prefixed(prefix: str, tensors: State) -> State:
    return {f"{prefix}/{name}": value for name, value in tensors.items()}


def within(prefix: str, tensors: State) -> State:
    start = prefix + "/"
    return {name.removeprefix(start): value for name, value in tensors.items() if name.startswith(start)}


def grouped(tensors: State) -> dict[str, State]:
    """`within`, for every first part of a name at once."""
    groups: dict[str, State] = {}
    for name, value in tensors.items():
        prefix, _, rest = name.partition("/")
        groups.setdefault(prefix, {})[rest] = value
    return groups
