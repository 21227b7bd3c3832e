import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedta_hardware.quantize import quantize_decay, quantize_readout, quantize_spiking


def test_a_layer_worked_by_hand():
    layer = quantize_spiking(np.array([[0.5, -0.25], [0.1, 0.0]]), np.array([0.01, -0.1]), 0.75, np.array([0, 3]))
    assert layer.neuron.threshold == 508
    assert layer.weight.tolist() == [[254, -128], [50, 0]]
    assert layer.bias.tolist() == [5, -51]
    assert (layer.neuron.current_decay, layer.neuron.voltage_decay) == (4096, 1024)
    assert layer.delay.tolist() == [[0, 3], [0, 3]]


@given(st.integers(0, 1000), st.floats(-6, 1), st.floats(-6, 2))
def test_every_field_fits_and_errs_by_half_a_unit(seed, log_weight, log_bias):
    rng = np.random.default_rng(seed)
    weight, bias = rng.normal(size=(5, 7)) * 10**log_weight, rng.normal(size=5) * 10**log_bias
    layer = quantize_spiking(weight, bias, 0.9)
    scale = layer.neuron.threshold
    assert 1 <= scale < 2**17 and np.abs(layer.bias).max() < 2**12
    assert not (layer.weight % 2).any() and 0 < layer.weight.max() <= 254 and layer.weight.min() >= -256
    assert np.count_nonzero(np.abs(layer.weight - weight * scale) > 1) <= 1  # the one that is made positive
    assert np.abs(layer.bias - bias * scale).max() <= 0.5


@pytest.mark.parametrize(("alpha", "decay"), [(1, 0), (0.5, 2048), (0, 4095)])
def test_decay_fits_twelve_bits(alpha, decay):
    assert quantize_decay(alpha) == decay


def test_readout_leaves_room_for_its_peak():
    weight, bias = np.array([[1.0], [-1.0]]), np.zeros(2)
    assert quantize_readout(weight, bias, peak=10).weight.max() == 254
    assert quantize_readout(weight, bias, peak=10_000).weight.max() == 14
