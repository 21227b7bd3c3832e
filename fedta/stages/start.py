"""Starting a run from the model of an earlier one, as `fedta run --from` does."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fedta.config import Config
from fedta.config.inherit import inheriting
from fedta.config.load import ConfigOrigin, Table
from fedta.config.specs import privacy_of
from fedta.data.spelling import respelled
from fedta.data.windows import Windows
from fedta.model.roles import part_of, placed_at
from fedta.model.statistics import statistics_at
from fedta.neurons.base import State
from fedta.readers.notes import listed
from fedta.runs.folder import RunFolder
from fedta.runs.model import Model
from fedta.runs.model_file import load_model
from fedta.runs.results import Fitting, Origin
from fedta.runs.training_data import TrainingData
from fedta_hardware import InputError

log = logging.getLogger(__name__)

NEEDS_FROM = "training.freeze_statistics keeps those of a trained model, so it needs --from RUN"
FIRST_WEIGHTS = "hidden.0.synapses.weight"


def earlier_model(path: Path) -> Model:
    """Return the model of the run in this folder, which may be a device's."""
    file = RunFolder(path).model_file
    if not file.is_file():
        raise InputError(f"--from {path}: it is no run folder with a trained model, as it has no {file.name}")
    return load_model(file).model


def config_from(path: Path, table: Table, origin: ConfigOrigin) -> Config:
    """Check the config `origin` for a run that starts from the one in this folder."""
    return inheriting(table, earlier_model(path).config, origin, str(path), fitted=_own_origin(path) is not None)


def origin_of(path: Path, earlier: Model, fitting: Fitting | None) -> Origin:
    """Describe an earlier run for the results of one that starts from it."""
    before = _own_origin(path)
    private = privacy_of(earlier.config).protects and (before is None or before.private)
    return Origin(run=path.resolve().name, rounds=earlier.rounds, private=private, fitting=fitting)


def is_public(path: Path, seen: TrainingData, private: Windows, config: Config) -> bool:
    """Tell whether the run in this folder, which has `seen` these data, surely trained on no private sample.

    Only a plain run in one process keeps a record of its samples, and that may lack those of a run before it.
    """
    return bool(len(seen.samples)) and not _own_origin(path) and not seen.count_in(private, config.data.duration)


def _own_origin(path: Path) -> Origin | None:
    """Return what the run in this folder started from. A device has no start file, and a stopped run no results."""
    folder = RunFolder(path)
    if folder.start_file.is_file():
        return Origin.model_validate(load_model(folder.start_file).notes)
    return folder.read_results().started_from if folder.results_file.is_file() else None


def stored_start(folder: RunFolder, config: Config) -> tuple[Model, Origin]:
    """Return the model that the run in this folder started from, with the run's present config, and its origin."""
    first, _, notes = load_model(folder.start_file)
    return replace(first, config=config), Origin.model_validate(notes)


def with_inherited_classes(config: Config, found: Sequence[str], earlier: Model) -> Config:
    """List the classes that the data have, and all of the earlier model's, unless the config has its own list."""
    names = respelled(found, earlier.classes)
    classes = earlier.classes if set(names) <= set(earlier.classes) else dict.fromkeys([*names, *earlier.classes])
    return config.changed("data", classes=config.data.classes or list(classes))


def check_unseen(config: Config, earlier: Config, seen: TrainingData, name: str) -> None:
    """Refuse the folder of a person whom the earlier run trained on, if it keeps no record by which to tell copies."""
    roots = [Path(path) for path in earlier.data_paths if path]
    for path in (Path(path) for path in config.data_paths if path):
        folders = {part for root in roots if root in path.parents for part in path.relative_to(root).parts}
        trained = folders.intersection(seen.people)
        if trained and not len(seen.samples):
            raise InputError(
                f"{name} has trained on {listed(sorted(trained))}, so a test on {path} would prove nothing. "
                "Give a folder elsewhere, with recordings that it has not seen."
            )


def started_from(fresh: Model, earlier: Model, name: str) -> Model:
    """Return the fresh model with the earlier one's parameters. A class that is new keeps its fresh weights.

    A run that trains only the readout takes only the hidden layers.
    """
    if fresh.shape != earlier.shape:
        raise InputError(
            f"the model of {name} takes the shape {list(earlier.shape)}, and the data have {list(fresh.shape)}"
        )
    config = fresh.config
    known = () if config.trains == "readout" else earlier.classes
    if (new := [label for label in fresh.classes if label not in known]) and known:
        log.info("These classes are new: %s", ", ".join(new))
    if dropped := [label for label in known if label not in fresh.classes]:
        log.warning("These classes of %s are dropped, as data.classes lacks them: %s.", name, ", ".join(dropped))
    rows = {n: known.index(label) for n, label in enumerate(fresh.classes) if label in known}
    blank = fresh.network_at(fresh.dt_ns).snapshot()
    parameters = _for_classes(earlier.adapt(earlier.parameters, earlier.dt_ns, fresh.dt_ns), blank, rows)
    if fresh.spec.scale_input and not fresh.spec.graded:  # the input is divided by the resolution, of another data.dt
        parameters[FIRST_WEIGHTS] = parameters[FIRST_WEIGHTS] * (earlier.spec.dt_ns / fresh.spec.dt_ns)
    steps = map(config.step_ns, config.trained_resolutions) if config.norm == "per-resolution" else [fresh.dt_ns]
    if config.trains == "readout":  # frozen statistics hold for the time steps at which they were measured
        steps = list(earlier.statistics)
    statistics = {
        dt_ns: _for_classes(statistics_at(earlier.statistics, dt_ns), blank, rows)
        for dt_ns in (steps if earlier.statistics else ())
    }
    temperature = None if new else earlier.temperature
    fresh = replace(fresh, column_order=earlier.column_order)  # as it has the earlier one's encoder
    return replace(fresh, parameters=parameters, statistics=statistics, temperature=temperature)


def _for_classes(state: State, blank: State, rows: Mapping[int, int]) -> State:
    """Return the state with its readout rearranged: class `n` takes the earlier class `rows[n]`, or else is blank."""
    readout, fresh = part_of(state, "readout"), part_of(blank, "readout")
    if not rows:  # so the earlier readout may even be of another kind
        hidden = {name: value for name, value in state.items() if name not in placed_at("readout", readout)}
        return hidden | placed_at("readout", {name: fresh[name] for name in fresh.keys() & readout.keys()})
    for name, earlier in readout.items():
        if earlier.ndim and fresh[name].shape[-1] > 1:  # it has a value for each class
            readout[name] = fresh[name].clone()
            readout[name][..., list(rows)] = earlier[..., list(rows.values())]
    return state | placed_at("readout", readout)
