"""The global model as a safetensors file. A checkpoint is the same file with more in it."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from fedta.config import Config
from fedta.model.global_model import GlobalModel
from fedta.neurons.base import State
from fedta_export.atomic import replacing
from fedta_hardware import InputError

FORMAT = 1


class Stored(NamedTuple):
    model: GlobalModel
    tensors: State
    notes: dict[str, Any]


def save_model(path: Path, model: GlobalModel, tensors: State | None = None, **notes: Any) -> None:
    """`tensors` and `notes` are stored beside the model, and `load_model` hands them back."""
    stored = prefixed("parameters", model.parameters) | prefixed("extra", tensors or {})
    for dt_ns, statistics in model.statistics.items():
        stored |= prefixed(f"statistics/{dt_ns}", statistics)
    header = {
        "format": FORMAT,
        "config": model.config.model_dump(exclude_none=True),
        "statistics": sorted(model.statistics),
        **{name: getattr(model, name) for name in ("shape", "classes", "longest_ns", "dt_ns", "rounds")},
        "notes": notes,
    }
    stored = {name: value.cpu().contiguous() for name, value in stored.items()}
    with replacing(path) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode  # safetensors would leave the file readable by its owner alone
        try:
            save_file(stored, temporary, {"fedta": json.dumps(header)})
        except SafetensorError as error:
            raise OSError(f"{path} cannot be written: {error}") from None
        temporary.chmod(mode)


def load_model(path: Path) -> Stored:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["fedta"])
            stored = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
        if header["format"] > FORMAT:
            raise InputError(f"{path} has format {header['format']}, newer than {FORMAT}. Upgrade fedta.")
        model = GlobalModel(
            config=Config.model_validate(header["config"]),
            shape=tuple(header["shape"]),
            classes=tuple(header["classes"]),
            parameters=within("parameters", stored),
            statistics={dt_ns: within(f"statistics/{dt_ns}", stored) for dt_ns in header["statistics"]},
            **{name: header[name] for name in ("longest_ns", "dt_ns", "rounds")},
        )
        model.network_at(model.dt_ns)  # checks names and shapes
        if not all(value.isfinite().all() for value in stored.values()):
            raise ValueError("it holds NaN or infinity")
        return Stored(model, within("extra", stored), header["notes"])
    except InputError:
        raise
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is no fedta model ({str(error).splitlines()[0]})") from None


def prefixed(prefix: str, tensors: State) -> State:
    return {f"{prefix}/{name}": value for name, value in tensors.items()}


def within(prefix: str, tensors: State) -> State:
    start = prefix + "/"
    return {name.removeprefix(start): value for name, value in tensors.items() if name.startswith(start)}
