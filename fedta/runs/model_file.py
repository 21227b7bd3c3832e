"""Storing the global model as a safetensors file. A checkpoint is the same file with more in it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from fedta.config import Config
from fedta.config.specs import network_spec
from fedta.federation.history import RoundRecord
from fedta.federation.rounds import Checkpoint, Federation
from fedta.model.global_model import StateLayout, initial_network
from fedta.neurons.base import State, all_finite
from fedta.runs.folder import RunFolder
from fedta.runs.migrate import upgraded, with_twin_classes
from fedta.runs.model import Model
from fedta_export.atomic import write_bytes
from fedta_hardware import InputError

FORMAT = 2  # its config has keys that a reader of format 1 would take for damage
OPTIONAL = ("typical_ns", "temperature", "rates_hz", "column_order")  # in the header
AGGREGATOR = "aggregator"  # the group of a checkpoint's tensors that is the aggregator's state


class ModelFile(NamedTuple):
    """The contents of a model file: the model, and the tensors and notes that were saved with it."""

    model: Model
    tensors: State
    notes: dict[str, Any]


def save_model(path: Path, model: Model, tensors: State | None = None, **notes: Any) -> None:
    """Write a model file. `tensors` and `notes` are stored with the model, and `load_model` returns them."""
    header, stored = model_parts(model)
    save_tensors(path, header | {"notes": notes}, stored | prefixed("extra", tensors or {}))


def load_model(path: Path) -> ModelFile:
    """Read a model file or a checkpoint."""
    with opened_tensors(path) as (header, stored):
        return ModelFile(model_from_parts(header, stored), within("extra", stored), header["notes"])


def save_checkpoint(folder: RunFolder, federation: Federation[Model], checkpoint: Checkpoint[Model]) -> None:
    """Write the checkpoint and then the model file, which is thus never ahead of what a run resumes from."""
    tensors, notes = federation.to_save()
    tensors, history = tensors | prefixed(AGGREGATOR, checkpoint.aggregator_state), checkpoint.history
    save_model(folder.checkpoint_file, checkpoint.model, tensors, history=[r.as_json() for r in history], **notes)
    if checkpoint.model.rounds:
        save_model(folder.model_file, checkpoint.model)


def load_checkpoint(folder: RunFolder) -> tuple[Checkpoint[Model], dict[str, State], dict[str, Any]]:
    """Return a run's checkpoint, and the groups of tensors and the notes that its federation saved."""
    with opened_tensors(folder.checkpoint_file) as (header, stored):
        groups, notes = grouped(within("extra", stored)), header["notes"]
        history = [RoundRecord(**record) for record in notes.pop("history")]
        return Checkpoint(model_from_parts(header, stored), history, groups.pop(AGGREGATOR, {})), groups, notes


def model_parts(model: Model) -> tuple[dict[str, Any], State]:
    """Split a model into a header of plain values, and its tensors."""
    stored = prefixed("parameters", model.parameters)
    for dt_ns, statistics in model.statistics.items():
        stored |= prefixed(f"statistics/{dt_ns}", statistics)
    return {
        "config": model.config.model_dump(exclude_none=True),
        "statistics": sorted(model.statistics),
        **{name: getattr(model, name) for name in ("shape", "classes", "longest_ns", "dt_ns", "rounds")},
        **{name: getattr(model, name) for name in OPTIONAL if getattr(model, name)},
    }, stored


def model_from_parts(header: dict[str, Any], stored: State) -> Model:
    """Rebuild the model that `model_parts` split, and check that its tensors suit its config."""
    shape, classes = tuple(header["shape"]), tuple(header["classes"])
    config = with_twin_classes(Config.model_validate(upgraded(header["config"]), context={"stored": True}), classes)
    network = initial_network(network_spec(config, shape, len(classes)))
    model = Model(
        layout=StateLayout.of(network),
        config=config,
        shape=shape,
        classes=classes,
        parameters=within("parameters", stored),
        statistics={dt_ns: within(f"statistics/{dt_ns}", stored) for dt_ns in header["statistics"]},
        **{name: header[name] for name in ("longest_ns", "dt_ns", "rounds")},
        **{name: header[name] for name in OPTIONAL if name in header},
    )
    network.load(model.state_at(model.dt_ns), model.dt_ns)  # checks names and shapes
    return model


def save_tensors(path: Path, header: dict[str, Any], tensors: State) -> None:
    """Write a safetensors file with a JSON header. A failed write leaves the old file as it was."""
    header, tensors = {"format": FORMAT} | header, on_host(tensors)
    header = json.loads(json.dumps(header))  # as it will be read
    # safetensors' `save_file` would leave a temporary file behind if the process were killed.
    write_bytes(path, save(tensors, {"fedta": json.dumps(header | {"sha256": _checksum(header, tensors)})}))


def _checksum(header: dict[str, Any], tensors: State) -> str:
    """Hash the header, and each tensor's name, type, shape and values."""
    digest = sha256(json.dumps(header, sort_keys=True).encode())
    for name, value in sorted(tensors.items()):
        values = value.numpy()
        digest.update(f"{name} {values.dtype} {values.shape}".encode() + values.tobytes())
    return digest.hexdigest()


@contextmanager
def opened_tensors(path: Path) -> Iterator[tuple[dict[str, Any], State]]:
    """Yield the header and the tensors of a file. An error within the block is reported as damage to the file."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["fedta"])
            stored = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
        if header["format"] > FORMAT:
            raise InputError(f"{path} has format {header['format']}, newer than {FORMAT}. Upgrade fedta.")
        recorded = header.pop("sha256", None)  # 1.0.0 wrote none
        if recorded and recorded != _checksum(header, stored):
            raise ValueError("its contents do not match their checksum")
        if not all_finite(stored):
            raise ValueError("it holds NaN or infinity")
        yield header, stored
    except InputError:
        raise
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is not a fedta model ({str(error).splitlines()[0]})") from None


def on_host(tensors: State) -> State:
    """Return copies on the CPU that share no memory, as safetensors requires."""
    return {name: value.detach().to("cpu", copy=True).contiguous() for name, value in tensors.items()}


def prefixed(prefix: str, tensors: State) -> State:
    """Return the tensors with `prefix/` before each name."""
    return {f"{prefix}/{name}": value for name, value in tensors.items()}


def within(prefix: str, tensors: State) -> State:
    """Return the tensors whose names start with `prefix/`, without that prefix."""
    start = prefix + "/"
    return {name.removeprefix(start): value for name, value in tensors.items() if name.startswith(start)}


def grouped(tensors: State) -> dict[str, State]:
    """Group the tensors by the first part of their names, and remove that part."""
    groups: dict[str, State] = {}
    for name, value in tensors.items():
        prefix, _, rest = name.partition("/")
        groups.setdefault(prefix, {})[rest] = value
    return groups
