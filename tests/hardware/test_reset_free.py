"""Quantizing a reset-free layer: its three kinds of headroom, its states and its tail."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st

from fedta_hardware import Cuba, Layer
from fedta_hardware.fit import check_fit
from fedta_hardware.folded import FoldedLayer
from fedta_hardware.neurons.cuba import INTEGRATOR
from fedta_hardware.placement import place
from fedta_hardware.quantize import quantize_spiking, spiking_scale
from fedta_hardware.target import LOIHI_2
from fedta_sim import Frames, Simulator
from fedta_sim.score import score
from fedta_sim.simulator import reset_interval
from tests.support.networks import network_of


def folded(weight, bias, kept, **peaks):
    return FoldedLayer(np.array(weight, float), np.array(bias, float), np.zeros(1), np.array([kept]), **peaks)


def with_readout(*layers):
    size = layers[-1].outputs
    return network_of([*layers, Layer(2 * np.eye(size, dtype=np.int32), np.zeros(size, np.int32), INTEGRATOR)])


def test_a_layer_worked_by_hand():
    layer = quantize_spiking(folded([[4, -2], [0.8, 0]], [0.5, -1], 0.75))
    assert layer.weight.tolist() == [[254, -128], [254, 0]]  # the scales are 254/1 and 254/0.2
    assert (layer.neuron.threshold - layer.bias).tolist() == [127, 2540]
    assert (layer.neuron.current_decay, layer.neuron.voltage_decay, layer.neuron.states) == (1024, 4095, 1)


@given(st.integers(0, 1000), st.floats(-4, 2), st.floats(-3, 3), st.floats(-3, 0), st.integers(2, 8), st.booleans())
def test_every_field_fits_and_no_threshold_is_clipped(seed, log_weight, log_bias, log_leak, bits, headroom):
    rng = np.random.default_rng(seed)
    weight, bias = rng.normal(size=(5, 7)) * 10**log_weight, rng.normal(size=5) * 10**log_bias
    weight[0] *= seed % 2
    peak = np.abs(weight).sum(axis=1) * 20 if headroom else None
    wanted = folded(weight, bias, 1 - 10**log_leak, peak=peak, current_peak=peak)
    layer, scales = quantize_spiking(wanted, bits), spiking_scale(wanted, bits)
    network = with_readout(layer)
    assert (
        check_fit(network, place(network, LOIHI_2), LOIHI_2).fits and layer.neuron.fires and layer.weight_bits <= bits
    )
    found = layer.neuron.threshold - layer.bias
    assert any(np.abs(found - scales / (1 << shrink) * (1 - bias)).max() <= 0.5 + 1e-6 for shrink in range(9 - bits))


@pytest.mark.parametrize("kept", [0, 0.5, 0.97, 0.995])
def test_steady_input_at_the_peak_overflows_nothing_and_a_wrap_is_seen(kept):
    peak = np.array([5000.0, 5000.0])
    wanted = folded([[50] * 10, [-50] * 10], [0, 0], kept, peak=1.1 * peak, current_peak=1.1 * peak)
    frames = Frames.from_dense(np.full((1, 1500, 10), 10))
    result = score(with_readout(quantize_spiking(wanted)), frames)
    assert result.overflows[0] == (0, 0, 0) and result.activity.spikes[1].tolist() == [1500, 0]

    network = with_readout(quantize_spiking(replace(wanted, current_peak=None)))
    fit = check_fit(network, place(network, LOIHI_2), LOIHI_2, score(network, frames).overflows)
    assert ("current" in [problem.limit for problem in fit.problems]) == (kept > 0.75)


def test_the_reset_interval_outlasts_a_tail_of_spikes():
    ones = np.ones((1, 1), np.int32)
    first = Layer(254 * ones, np.array([90], np.int32), Cuba(400, 4095, 100))
    network = with_readout(first, Layer(254 * ones, np.zeros(1, np.int32), Cuba(4096, 4095, 100), delay=5 * ones))
    counts = np.zeros((2, 20, 1), int)
    counts[0] = 50  # the second sample is silent, so any spike in it is the first one's
    frames, simulator = Frames.from_dense(counts), Simulator(network)
    fired = simulator.run(frames.with_length(200)).spikes[0].padded(np.int32)[0].sum()
    assert 20 + 0.9 * first.neuron.tail_steps(first.bias) < fired <= 20 + first.neuron.tail_steps(first.bias)
    assert reset_interval(network, frames) == 128
    assert simulator.run_back_to_back(frames).readout[1] == 0 < simulator.run_back_to_back(frames, 32).readout[1]
