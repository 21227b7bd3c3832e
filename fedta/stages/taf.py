"""The stage behind `fedta taf`: how a config's gradients grow with the number of time steps."""

from collections.abc import Sequence

import numpy as np

from fedta.config import Config
from fedta.privacy.taf import Point, compare_gradients
from fedta.runs.model import Model
from fedta.stages.load import open_data
from fedta.stages.prepare import check_network
from fedta.support.seeds import generator
from fedta_hardware import InputError


def measure_taf(config: Config, step_counts: Sequence[int], samples: int) -> list[Point]:
    """Measure the Temporal Amplification Factor at the initial weights, with the leak of resolution 1."""
    if not config.spiking:
        raise InputError(f"the TAF compares a spiking network with an ANN, and {config.model.neuron} does not spike")
    dataset = open_data(config)
    check_network(config, dataset.shape)
    train, data = dataset.split("train"), config.data
    chosen = generator(config.seed, "taf").permutation(len(train))[:samples]
    typical_ns = int(np.median(train.select(chosen).frames(data.dt, data.duration).lengths)) * data.dt
    config = config.with_found(dataset.reading)
    # Batch norm leaves no sample a gradient of its own, and an ANN has no delays and no leaky readout.
    config = config.changed("model", batch_norm=False, max_delay=0, channel_delay=0, readout="rate")
    config = config.for_duration(typical_ns)
    snn = Model.initial(config, dataset.shape, dataset.classes, typical_ns).network_at(data.dt)
    return compare_gradients(snn, config.model.surrogate_height, dataset, chosen, data.duration, step_counts)
