"""Starting a run from the model of an earlier one, as `fedta run --from` does."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from fedta.config import Config
from fedta.config.inherit import inheriting
from fedta.config.load import ConfigOrigin, Table
from fedta.data.dataset import Dataset
from fedta.model.roles import Role, part_of, placed_at
from fedta.model.statistics import statistics_at
from fedta.neurons.base import State
from fedta.runs.folder import RunFolder
from fedta.runs.model import RunModel
from fedta.runs.model_file import load_model
from fedta.runs.results import Origin
from fedta.stages.time_steps import needs_calibration
from fedta_hardware import InputError

log = logging.getLogger(__name__)

FEW_SAMPLES = 500
FIRST_WEIGHTS = "hidden.0.synapses.weight"


def earlier_model(path: Path) -> RunModel:
    """Return the model of the run in this folder, which may be a device's."""
    if not (file := RunFolder(path).model_file).is_file():
        raise InputError(f"--from {path}: it is no run folder with a trained model, as it has no {file.name}")
    return load_model(file).model


def config_from(path: Path, table: Table, origin: ConfigOrigin) -> Config:
    """Check the config `origin` for a run that starts from the one in this folder."""
    return inheriting(table, earlier_model(path).config, origin, str(path))


def origin_of(path: Path, earlier: RunModel) -> Origin:
    """Describe an earlier run for the results of one that starts from it."""
    privacy, start_file = earlier.config.privacy, RunFolder(path).start_file
    private_before = not start_file.is_file() or load_model(start_file).notes["private"]
    private = bool(privacy and not privacy.repeatable and private_before)
    return Origin(run=path.resolve().name, rounds=earlier.rounds, private=private)


def with_frozen_statistics(config: Config, earlier: RunModel, samples: int) -> Config:
    """Keep the earlier statistics if they hold at the new time steps, and the new samples are too few to give any."""
    steps = map(config.step_ns, config.trained_resolutions)
    hold = earlier.statistics and not any(needs_calibration(earlier, dt_ns) for dt_ns in steps)
    prunes = config.training.sparsity > earlier.config.training.sparsity
    if config.training.freeze_statistics is not None or samples >= FEW_SAMPLES or prunes or not hold:
        return config
    return config.model_copy(update={"training": config.training.model_copy(update={"freeze_statistics": True})})


def started_from(fresh: RunModel, earlier: RunModel, name: str) -> RunModel:
    """Return the fresh model with the earlier one's parameters. A class that is new keeps its fresh weights."""
    if fresh.shape != earlier.shape:
        raise InputError(
            f"the model of {name} takes the shape {list(earlier.shape)}, and the data have {list(fresh.shape)}"
        )
    config = fresh.config
    _warn_of_seen_data(config, earlier.config, name)
    if new := [label for label in fresh.classes if label not in earlier.classes]:
        log.info("These classes are new: %s", ", ".join(new))
    if dropped := [label for label in earlier.classes if label not in fresh.classes]:
        log.warning("These classes of %s are dropped: %s. To keep them, add samples of them.", name, ", ".join(dropped))
    rows = {n: earlier.classes.index(label) for n, label in enumerate(fresh.classes) if label in earlier.classes}
    blank = fresh.network_at(fresh.dt_ns).snapshot()
    parameters = _for_classes(earlier.adapt(earlier.parameters, earlier.dt_ns, fresh.dt_ns), blank, rows)
    if fresh.spec.scale_input and not fresh.spec.graded:  # the input is divided by the resolution, of another data.dt
        parameters[FIRST_WEIGHTS] = parameters[FIRST_WEIGHTS] * (earlier.spec.dt_ns / fresh.spec.dt_ns)
    steps = map(config.step_ns, config.trained_resolutions) if config.norm == "per-resolution" else [fresh.dt_ns]
    statistics = {
        dt_ns: _for_classes(statistics_at(earlier.statistics, dt_ns), blank, rows)
        for dt_ns in (steps if earlier.statistics else ())
    }
    return replace(fresh, parameters=parameters, statistics=statistics)


def with_earlier_peaks(model: RunModel, start: RunModel) -> RunModel:
    """Keep the headroom that the earlier data needed, since a few new samples seldom include the largest input."""
    if not start.statistics:
        return model
    statistics = {}
    for dt_ns, state in model.statistics.items():
        before = statistics_at(start.statistics, dt_ns)
        statistics[dt_ns] = state | {key: state[key].maximum(before[key]) for key in model.layout.named(Role.PEAK)}
    return replace(model, statistics=statistics)


def _warn_of_seen_data(config: Config, earlier: Config, name: str) -> None:
    """Warn if the new test set may be a part of the earlier run's training data."""
    tested, roots = set(earlier.data.test_people or ()), [Path(path) for path in earlier.data_paths if path]
    if config.data_paths == earlier.data_paths:
        seen = set(config.data.test_people or ()) - tested
    else:
        within = (Path(path) for path in config.data_paths if path and not set(roots).isdisjoint(Path(path).parents))
        seen = {path.name for path in within if tested.isdisjoint(path.parts)}
    if seen:
        log.warning("%s may have trained on %s, so the test scores may be too high.", name, ", ".join(sorted(seen)))


def warn_of_absent_classes(earlier: RunModel, dataset: Dataset) -> None:
    """Warn of the classes that the model keeps and that no new training sample has."""
    present = {dataset.classes[label] for label in set(dataset.split("train").labels.tolist())}
    if absent := [label for label in earlier.classes if label in dataset.classes and label not in present]:
        log.warning(
            "No training sample is of %s. The model will learn never to give those answers, and its test scores may "
            "not show that. Add a few samples of each.",
            ", ".join(absent),
        )


def _for_classes(state: State, blank: State, rows: Mapping[int, int]) -> State:
    """Return the state with its readout rearranged: class `n` takes the earlier class `rows[n]`, or else is blank."""
    readout, fresh = part_of(state, "readout"), part_of(blank, "readout")
    for name, earlier in readout.items():
        if earlier.ndim and fresh[name].shape[-1] > 1:  # it has a value for each class
            readout[name] = fresh[name].clone()
            readout[name][..., list(rows)] = earlier[..., list(rows.values())]
    return state | placed_at("readout", readout)
