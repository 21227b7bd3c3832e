"""The stage behind `fedta check`: it describes each client's data, and forecasts the fit and the training time."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import torch

from fedta.config import Config
from fedta.config.specs import privacy_of, server_spec, training_spec
from fedta.data.batches import Batch, Samples
from fedta.data.dataset import Dataset
from fedta.data.discretion import for_the_owner
from fedta.data.evidence import effective_samples
from fedta.data.people import names_of
from fedta.encoders.choice import Undecided, why_chosen
from fedta.federation.client import view_factors
from fedta.federation.local import worker_count
from fedta.federation.readout import readout_shape
from fedta.model.statistics import measure_statistics
from fedta.privacy.readout.algorithm import STEPS
from fedta.readers.notes import listed
from fedta.readers.recording import TableSummary
from fedta.runs.drift import warn_of_drift
from fedta.runs.evidence import MIN_SAMPLES, NEW_SHARE, also_in
from fedta.runs.model import Model, to_integer_network
from fedta.runs.results import JsonRecord
from fedta.stages.check_budget import BudgetForecast, check_budget
from fedta.stages.chip_budget import plan_sentence, planned_locally
from fedta.stages.compile_ahead import compiling_ahead
from fedta.stages.fixed_model import first_model, log_unused
from fedta.stages.prepare import Prepared, choose_device, prepare
from fedta.stages.training_data import count_test_in_training, drift_of_test, training_data
from fedta.support.seeds import seeded
from fedta.support.terminal import recorded_warnings
from fedta.support.units import format_duration
from fedta_hardware.fit import Fit, check_fit
from fedta_hardware.placement import place

log = logging.getLogger(__name__)

FEW_OF_A_CLASS = 5
LONG_STEPS = 2000
TIMED_STEPS, TIMED_SAMPLES = 5, 256


class Quantiles(JsonRecord):
    """The least, the median and the largest value of a quantity, over a client's samples."""

    least: float
    median: float
    most: float


class ClientData(JsonRecord):
    """A description of one client's training samples."""

    name: str
    dt_seconds: float
    samples: int
    classes: dict[str, int]  # the number of samples, by class
    duration_seconds: Quantiles
    events_per_second: Quantiles
    warnings: list[str]


class SignalEncoding(JsonRecord):
    """The columns of sampled signals, with each one's offset and scale or, for delta modulation, its threshold."""

    absent_if_none = ("offset", "scale", "encoder_settings")

    columns: list[str]
    threshold: float | list[float] | None
    offset: list[float] | None
    scale: list[float] | None
    encoder_settings: dict[str, Any] | None


@dataclass(frozen=True)
class ExpectedFit(Fit):
    """The fit of the untrained network, with the number of cores that the chip has."""

    cores_available: int


class Forecast(JsonRecord):
    """A config's data, its fit on the chip and its estimated training time. `fedta check --json` prints it."""

    shape: list[int]
    classes: list[str]
    test_samples: int
    test_people: list[str]
    signals: SignalEncoding | None
    choice: str | None = None  # which encoder the data chose, and why
    narrowed: str | None = None  # which part of a window the network gets, if not all
    tables: list[TableSummary]  # each client's first
    clients: list[ClientData]
    fit: ExpectedFit | None  # a network that sends no spikes has none
    plan: str | None = None  # how the run will meet export.energy and export.size
    secure_aggregation: bool
    privacy: BudgetForecast | None = None
    device: str
    estimated_seconds: float
    warnings: Sequence[str] = ()


@for_the_owner()
def check(config: Config, device_name: str = "auto") -> Forecast:
    """Open the data, build the untrained model, and time a few training steps."""
    with recorded_warnings() as warnings:
        device = choose_device(device_name)
        stated, undecided = config, isinstance(config.encoder, Undecided)
        prepared = prepare(config, device)  # a private run's estimates are made in memory, and on no ledger
        log_unused(config)
        config, dataset, data = prepared.config, prepared.dataset, prepared.config.data
        training, test = training_data(prepared), dataset.test
        if test:
            count_test_in_training(training, test, config)
            warn_of_drift(drift_of_test(training.profile, test, dataset.classes, config))
            _warn_of_thin_test(dataset)
            _warn_of_trained_people(test.people, training.people)
        else:
            log.warning("Without a test set the run gets only a noised score, and cannot be called ready.")
        model = first_model(config, dataset.shape, dataset.classes, prepared.longest_ns, prepared.typical_ns)
        encoding = data.model_dump(include=set(SignalEncoding.model_fields))
        with seeded(device, config.seed, "check"), compiling_ahead(device):
            model = planned_locally(model, stated, prepared, device)
            budget = check_budget(model, prepared, device)
            # Where whole people are protected, a client may have no samples.
            prepared = replace(prepared, shards={index: shard for index, shard in prepared.shards.items() if shard})
            forecast = Forecast(
                shape=list(dataset.shape),
                classes=list(dataset.classes),
                test_samples=len(test or ()),
                test_people=names_of(test.people) if test else [],
                signals=SignalEncoding(**encoding) if data.columns else None,
                choice=why_chosen(config.encoder) if undecided else None,
                narrowed=_narrowed(config),
                tables=list(dataset.tables),
                clients=[_client(prepared, index) for index in prepared.shards],
                fit=_fit(model, prepared, device) if config.spiking else None,
                plan=plan_sentence(model.config),
                secure_aggregation=config.secure_aggregation,
                privacy=budget,
                device=device.type,
                estimated_seconds=_seconds(model, prepared, device),
            )
    forecast.warnings = warnings
    return forecast


def _warn_of_thin_test(dataset: Dataset) -> None:
    """Warn of what in the test set would keep any result from being ready."""
    test = dataset.split("test")
    if untested := [name for label, name in enumerate(dataset.classes) if label not in test.labels]:
        log.warning("These classes have no test samples, so the run cannot be called ready: %s", listed(untested))
    count = effective_samples(test, np.ones(len(test)))
    if count < MIN_SAMPLES:
        log.warning("A run needs %d independent test samples to be called ready, and this has %d.", MIN_SAMPLES, count)


def _warn_of_trained_people(people: np.ndarray | None, training_people: Collection[str]) -> None:
    """Warn of test people who are also trained on, unless the others are enough to judge by."""
    seen = also_in(names_of(people), training_people)
    if people is not None and seen and np.mean(~np.isin(people, seen)) <= NEW_SHARE:
        log.warning("These test people are also trained on, so the run cannot be called ready: %s", listed(seen))


def _narrowed(config: Config) -> str | None:
    selection = config.reading(config.clients[0] if config.clients else None).selection
    if selection.window_ns == config.data.window:
        return None
    assert selection.window_ns and selection.before_ns is not None
    before, after = map(format_duration, (selection.before_ns, selection.window_ns - selection.before_ns))
    return f"The network gets each labelled pulse from {before} before to {after} after. The encoder carries its past."


def _client(prepared: Prepared, index: int) -> ClientData:
    config, shard, classes = prepared.config, prepared.shards[index], prepared.dataset.classes
    dt_seconds = config.step_ns(config.client_resolutions[index]) / 1e9
    parts = [(_events(batch, config.encoder.graded), batch.labels.cpu().numpy()) for batch in shard.in_order(32)]
    events, labels = map(np.concatenate, zip(*parts, strict=True))
    sizes = dict(zip(classes, np.bincount(labels, minlength=len(classes)).tolist(), strict=True))
    seconds = shard.lengths * dt_seconds
    return ClientData(
        name=config.client_names[index] if config.client_names else f"client {index}",
        dt_seconds=dt_seconds,
        samples=len(shard),
        classes=sizes,
        duration_seconds=_quantiles(seconds),
        events_per_second=_quantiles(events / seconds),
        warnings=list(_warnings(shard, events, sizes)),
    )


def _events(batch: Batch, graded: bool) -> np.ndarray:
    """Return the number of events in each sample. A `graded` value is one, unless it is zero."""
    counts = batch.counts.cpu() != 0 if graded else batch.counts.cpu()
    if counts.is_sparse:
        return np.bincount(counts._indices()[0], counts._values(), len(counts))
    return counts.sum((1, 2), dtype=torch.float64).numpy()


def _quantiles(values: np.ndarray) -> Quantiles:
    return Quantiles(least=values.min(), median=np.median(values), most=values.max())


def _warnings(shard: Samples, events: np.ndarray, sizes: dict[str, int]) -> Iterator[str]:
    for words, names in (
        ("has no samples of", [name for name, size in sizes.items() if not size]),
        (f"has fewer than {FEW_OF_A_CLASS} samples of", [n for n, size in sizes.items() if 0 < size < FEW_OF_A_CLASS]),
    ):
        if names:
            yield f"{words} {', '.join(names[:10])}" + (f" and {len(names) - 10} more" if len(names) > 10 else "")
    if empty := int(np.sum(events == 0)):
        yield f"has {empty} samples with no events"
    typical, longest = np.median(shard.lengths), int(shard.lengths.max())
    if typical < 3:
        yield "has recordings of only a step or two. Check the time unit, or use a shorter step"
    if typical > LONG_STEPS:
        yield f"has recordings of {typical:,.0f} steps, which train slowly. Check the time unit, or use a longer step"
    if longest > 10 * typical:
        yield f"has a recording of {longest:,} steps, and most have {typical:,.0f}. data.duration would cut it"


def _fit(model: Model, prepared: Prepared, device: torch.device) -> ExpectedFit:
    """Check the fit at the finest time step, where delays take the most memory."""
    config = model.config
    index = min(prepared.shards, key=config.client_resolutions.__getitem__)
    dt_ns = config.step_ns(config.client_resolutions[index])
    if config.batch_norm:
        statistics = measure_statistics(
            model.network_at(dt_ns, device), prepared.shards[index], config.training.batch_size
        )
        model = replace(model, statistics={dt_ns: statistics})
    network, target = to_integer_network(model, dt_ns), config.chip.limits()
    fit = check_fit(network, place(network, target), target)
    return ExpectedFit(**vars(fit), cores_available=target.chips * target.cores)


def _seconds(model: Model, prepared: Prepared, device: torch.device) -> float:
    """Estimate the training time from a few timed batches at each of the clients' time steps."""
    config, epochs, per_sample = model.config, list[float](), dict[int, float]()
    steps = {index: config.step_ns(config.client_resolutions[index]) for index in prepared.shards}
    for index, shard in prepared.shards.items():
        if (dt_ns := steps[index]) not in per_sample:
            per_sample[dt_ns] = _sample_seconds(model, shard, dt_ns, device)
        factors = view_factors(dt_ns, [*steps.values(), *config.own_view_steps_ns(dt_ns)])
        views = [1 / factor for factor in factors] or [1.0]
        epochs.append(len(shard) * per_sample[dt_ns] * (1 - config.coarser_views * (1 - float(np.mean(views)))))
    federation, shards, size = config.federation, list(prepared.shards.values()), config.training.batch_size
    if config.trains == "readout":  # each sample passes the hidden layers once
        return sum(epochs) + STEPS * sum(map(len, shards)) * _gradient_seconds(model, device)
    workers = 1  # private clients take turns
    if not privacy_of(config).secret:
        workers = worker_count(server_spec(config), model, shards, federation.local_epochs, size)
    side_by_side = max(sum(epochs) / workers, *epochs)  # a round waits for its slowest client
    return side_by_side * federation.rounds * federation.local_epochs * federation.participation


def _gradient_seconds(model: Model, device: torch.device) -> float:
    """Return the time that one sample takes in a step of the readout's training, which is mostly two products."""
    neurons, classes = readout_shape(model)
    rates, weights = torch.ones(TIMED_SAMPLES, neurons, device=device), torch.ones(neurons, classes, device=device)
    return _median_seconds(lambda: rates.T @ (rates @ weights).softmax(1), device) / TIMED_SAMPLES


def _sample_seconds(model: Model, shard: Samples, dt_ns: int, device: torch.device) -> float:
    """Return the time that training takes for one sample, measured on a network that is then discarded."""
    config, network = model.config, model.network_at(dt_ns, device).train()
    step = privacy_of(config).trial_step(network, training_spec(config), shard, bool(config.coarser_views))
    return _median_seconds(step, device) * shard.steps_per_epoch(config.training.batch_size) / len(shard)


def _median_seconds(work: Callable[[], Any], device: torch.device) -> float:
    times = []
    for _ in range(1 + TIMED_STEPS):  # the first one compiles
        started = perf_counter()
        work()
        torch.get_device_module(device).synchronize(device)
        times.append(perf_counter() - started)
    return median(times[1:])
