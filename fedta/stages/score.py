"""Scoring the float model on the test set at one resolution."""

import logging

import torch

from fedta.data.dataset import Recordings
from fedta.model.evaluate import evaluate
from fedta.runs.model import RunModel
from fedta.runs.results import Entry, new_entry, record_counts, record_predictions
from fedta.runs.trained import no_chip_form
from fedta.stages.prepare import samples_of
from fedta.support.units import plain

log = logging.getLogger(__name__)


def float_entry(model: RunModel, resolution: float, test: Recordings | None, device: torch.device) -> Entry:
    """Without test data that can be binned at this resolution, the entry has no scores."""
    config, dt_ns = model.config, model.config.step_ns(resolution)
    entry = new_entry(resolution, dt_ns)
    per_resolution = config.batch_norm and config.federation.norm == "per-resolution"
    if per_resolution and not min(model.statistics) <= dt_ns <= max(model.statistics):
        add_note(
            entry,
            "no client trained near it, so its batch-norm statistics may be far off. Measure them on unlabelled "
            f"samples: fedta export RUN --resolution {plain(resolution)} --calibrate PATH",
        )
    if recordings := test and test.at(dt_ns):
        samples = samples_of(recordings, config, resolution, device)
        evaluation = evaluate(model.network_at(dt_ns, device), samples, config.training.batch_size)
        record_predictions(entry, "float", recordings.labels, evaluation.predictions)
        record_counts(entry, "estimated", evaluation.counts, evaluation.graded_counts)
    if not config.spiking:
        entry["notes"].append(no_chip_form(config))
    return entry


def add_note(entry: Entry, note: str) -> None:
    """Say why a figure is missing or in doubt, now and in the results."""
    entry["notes"].append(note)
    log.warning("Resolution %s: %s", entry["resolution"], note)
