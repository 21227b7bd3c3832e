"""Training and scoring a sweep's runs, so that neither a stop nor a failure loses finished work."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import count
from pathlib import Path

import numpy as np
import torch

from fedta.config import Config
from fedta.config.load import read_config_table
from fedta.data.dataset import Dataset
from fedta.model.evaluate import evaluate
from fedta.model.tally import macro_f1, tally_of
from fedta.runs.folder import RunFolder
from fedta.runs.model import to_integer_network
from fedta.runs.model_file import load_model
from fedta.runs.results import Cost
from fedta.stages.divide import validation_split
from fedta.stages.load import open_data
from fedta.stages.prepare import choose_device, samples_of
from fedta.stages.train import train
from fedta.sweep.jobs import Measurement, ScoringJob, data_fingerprint, jobs_of
from fedta.sweep.spec import Sweep
from fedta.training.balance import has_rare_class
from fedta_export.atomic import write_text
from fedta_hardware import InputError
from fedta_hardware.errors import RunError
from fedta_sim.score import score

log = logging.getLogger(__name__)


def run_sweep(sweep: Sweep, out: Path, device_name: str = "auto", shard: tuple[int, int] = (1, 1)) -> int:
    """Train and score what is missing in part `shard[0]` of `shard[1]`, and return the number of runs that failed."""
    data_fingerprint.cache_clear()
    device = choose_device(device_name)
    # A baseline trains at other time steps than its cell, and the choice of encoder depends on them.
    configs = {_data_key(job.training): job.training for cell in sweep.cells for job in jobs_of(cell)}
    opened = lru_cache(maxsize=1)(lambda key: open_data(configs[key]))
    if len({config.model_dump_json(include={"data", "clients"}) for config in configs.values()}) == 1:
        opened(next(iter(configs)))  # if this fails every run would, and that is bad input
    runs: dict[str, list[tuple[str, ScoringJob]]] = defaultdict(list)
    for cell in sorted(sweep.cells, key=lambda cell: cell.config.seed):  # one whole table first, then more seeds
        for job in jobs_of(cell):
            runs[job.run_name].append((", ".join([*cell.labels.values(), f"seed {cell.config.seed}"]), job))
    part = list(runs.values())[shard[0] - 1 :: shard[1]]
    waiting = [run for run in part if any(job.read_score(out) is None for _, job in run) or run[0][1].is_outdated(out)]
    _check_budgets([run[0][1] for run in waiting], set(runs), out)
    _make_folder(out)
    log.info("%d cells need %d runs; %d are to do here.", len(sweep.cells), len(runs), len(waiting))

    failures: list[Exception] = []
    for number, run in enumerate(waiting, start=1):
        label, first = run[0]
        log.info("Run %d/%d: %s", number, len(waiting), label)
        try:
            with _quiet():
                _finish([job for _, job in run], out, opened(_data_key(first.training)), device)
            first.failure_file(out).unlink(missing_ok=True)
        except Exception as error:
            failures.append(error.with_traceback(None))
            log.warning("The run of %s failed: %s", label, error)
            write_text(first.failure_file(out), f"{type(error).__name__}: {error}\n")
    if len(failures) == len(runs) and all(isinstance(error, InputError) for error in failures):
        raise failures[0]
    return len(failures)


def _data_key(config: Config) -> str:
    return config.model_dump_json(include={"data", "clients"}) + repr(config.reading())


def _check_budgets(waiting: list[ScoringJob], needed: set[str], out: Path) -> None:
    """Refuse to repeat a private run. It has a new name when its data were merely copied, or its method changed."""
    new = [job for job in waiting if job.training.privacy and not job.folder(out).config_file.exists()]
    for folder in (ledgers.parent for ledgers in sorted(out.glob("runs/*/privacy"))):
        if new and folder.name not in needed:
            earlier = RunFolder(folder).read_config()
            if any(job.repeats(earlier) for job in new):
                raise InputError(
                    f"the data have another date than when {folder} was trained on them. Training it again would "
                    "spend its privacy budget again. To do that, choose another --out."
                )
            by_default = any(job.training.trains == "readout" for job in new)
            if by_default and "trains" not in read_config_table(RunFolder(folder).config_file).get("privacy", {}):
                raise InputError(
                    f"{folder} was trained by DP-SGD, which is no longer the default. To go on with it, set "
                    'privacy.trains = "all". To spend a budget again, on the readout alone, choose another --out.'
                )


def _set_aside(job: ScoringJob, out: Path) -> None:
    """Move an outdated run out of the way, so that it is trained again. A private run is left to the user."""
    folder, default = job.folder(out).path, job.changed_default(out)
    cause = f"with {default}" if default else f"by fedta {job.other_version(out)}"
    if job.training.privacy:
        raise RunError(
            f"{folder} was trained {cause}. Training it again would spend its privacy budget again. "
            "To do that, move the folder away."
        )
    places = (out / "outdated" / f"{folder.name}-{number}" for number in count(1))
    aside = next(path for path in places if not path.exists())
    aside.parent.mkdir(exist_ok=True)
    folder.rename(aside)
    log.warning("Runs that were trained %s are moved to %s and trained again.", cause, aside.parent)


def _finish(jobs: list[ScoringJob], out: Path, dataset: Dataset, device: torch.device) -> None:
    """Train the run that these jobs share, or resume it, and write each missing score."""
    folder, config = jobs[0].folder(out), jobs[0].training
    if jobs[0].is_outdated(out):
        _set_aside(jobs[0], out)
    if not (folder.results_file.is_file() or folder.checkpoint_file.is_file() or config.privacy):
        folder.model_file.unlink(missing_ok=True)  # the record of its training cost is lost, so train it again
    results = train(config, folder, device.type, resume=True, dataset=dataset)
    cost = results.training_cost.total if results.training_cost else Cost()
    notes = results.privacy.notes if results.privacy else []
    # The data decide this, and not a run's weights, so that cells with other weights can be compared.
    by_f1 = jobs[0].metric == "validation" and has_rare_class(np.bincount(dataset.split("train").labels).tolist())
    if by_f1:
        notes = [*notes, "a class is rare, so the score is the macro F1 and not the accuracy"]
    for job in jobs:
        if job.read_score(out) is None:
            measured = Measurement(
                format=1, accuracy=_score(job, out, dataset, device, by_f1), notes=notes, **dict(cost)
            )
            write_text(job.score_file(out), measured.model_dump_json())


def _score(job: ScoringJob, out: Path, dataset: Dataset, device: torch.device, by_f1: bool) -> float:
    model = load_model(job.folder(out).model_file).model
    export = model.config.export if job.export.has_budget else job.export  # a budget may have chosen the bits
    config = model.config.changed("federation", adaptation=job.adaptation).model_copy(update={"export": export})
    model, dt_ns = replace(model, config=config), config.step_ns(job.resolution)
    if job.metric == "validation":
        samples = samples_of(validation_split(dataset, config)[1], config, job.resolution, device)
    else:
        test = dataset.split("test").at(dt_ns) or dataset.split("test")
        if job.metric == "quantized":
            scored = score(to_integer_network(model, dt_ns), test.frames(dt_ns, config.data.duration))
            return float(np.mean(scored.predictions == test.labels))
        samples = samples_of(test, config, job.resolution, device)
    evaluation = evaluate(model.network_at(dt_ns, device), samples, config.training.batch_size)
    if by_f1:
        return macro_f1(tally_of(samples.labels, evaluation.predictions, len(model.classes)))
    return evaluation.accuracy


def _make_folder(out: Path) -> None:
    try:
        (out / "runs").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Choose another --out.") from None


@contextmanager
def _quiet() -> Iterator[None]:
    """Log only warnings, which a line for each round of hundreds of runs would bury."""
    loggers = [logging.getLogger(name) for name in ("fedta.stages", "fedta.federation", "fedta.privacy")]
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        for logger in loggers:
            logger.setLevel(logging.NOTSET)
