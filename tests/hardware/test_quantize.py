import numpy as np
import pytest
from hypothesis import given, strategies as st

from fedta_hardware import Encoding
from fedta_hardware.folded import FoldedLayer, FoldedNetwork, FoldedReadout
from fedta_hardware.quantize import (
    compare_decays,
    quantize,
    quantize_decay,
    quantize_readout,
    quantize_spiking,
    spiking_scale,
)


def test_a_layer_worked_by_hand():
    weight, bias = np.array([[4, -2], [0.8, 0]]), np.array([0.04, -0.4])
    layer = quantize_spiking(FoldedLayer(weight, bias, np.array([0.75]), np.array([0.5]), np.array([0, 3])))
    assert layer.neuron.fields == {"iDecay": 2048, "vDecay": 1024, "vThMant": 508}
    assert layer.weight.tolist() == [[254, -128], [50, 0]]
    assert layer.bias.tolist() == [5, -51]
    assert layer.delay.tolist() == [[0, 3], [0, 3]]


@given(st.integers(0, 1000), st.floats(-5, 2), st.floats(-5, 3), st.integers(2, 8))
def test_every_field_fits(seed, log_weight, log_bias, bits):
    rng = np.random.default_rng(seed)
    weight, bias = rng.normal(size=(5, 7)) * 10**log_weight, rng.normal(size=5) * 10**log_bias
    layer = quantize_spiking(FoldedLayer(weight, bias, np.array([0.9])), bits)
    scale = layer.neuron.threshold / 10
    shrink = spiking_scale(FoldedLayer(weight, bias, np.array([0.9])), bits) // layer.neuron.threshold
    step, reach = 2 ** (9 - bits) // shrink, 256 // shrink
    assert layer.neuron.fires and np.abs(layer.bias).max() < 2**12 and layer.weight_bits <= bits
    assert not (layer.weight % step).any() and 0 < layer.weight.max() <= 254 and layer.weight.min() >= -256
    error = np.abs(layer.weight - (weight * scale).clip(-reach, reach - step))
    assert np.count_nonzero(error > step / 2 + 1e-9) <= 1  # the one that is made positive
    assert np.abs(layer.bias - bias * scale).max() <= 0.5 + 1e-9


def test_a_large_input_gets_room_and_few_bits_keep_their_levels():
    weight = np.random.default_rng(0).normal(size=(20, 300))
    for bits, levels in ((8, 16), (4, 16)):
        layer = quantize_spiking(FoldedLayer(weight, np.zeros(20), np.zeros(1), peak=np.full(20, 3000.0)), bits)
        assert 2**14 < 3000 * layer.neuron.threshold < 2**15
        assert len(np.unique(layer.weight)) >= levels and not (layer.weight % 2).any()


def test_few_bits_clip_where_theory_says():
    """The best even quantizer of a normal variable with 16 levels has a step of 0.335 deviations (Max, 1960)."""
    weight = np.random.default_rng(0).normal(size=(200, 300)) / 100
    threshold = quantize_spiking(FoldedLayer(weight, np.zeros(200), np.zeros(1)), bits=4).neuron.threshold
    assert 32 / threshold * 100 == pytest.approx(0.335, rel=0.06)


@pytest.mark.parametrize(("alpha", "decay"), [([1], 0), ([0.5, 0.5], 2048), ([0, 0.75], (4095, 1024))])
def test_decay_fits_twelve_bits(alpha, decay):
    assert quantize_decay(np.array(alpha)) == decay


def test_readout_leaves_room_for_its_peak():
    weight, bias = np.array([[1.0], [-1.0]]), np.zeros(2)
    assert quantize_readout(FoldedReadout(weight, bias, peak=10)).weight.max() == 254
    assert quantize_readout(FoldedReadout(weight, bias, peak=10_000)).weight.max() == 14


def test_the_error_in_a_time_constant():
    ones = np.ones((1, 1))
    layers = tuple(FoldedLayer(ones, ones[0], np.array([1 - lost / 4096])) for lost in (2.4, 0.4))
    folded = FoldedNetwork(layers, FoldedReadout(ones, ones[0], 1), Encoding((1,), 1, 1, 0), ("a",))
    slow, frozen = compare_decays(folded, quantize(folded))
    assert (slow["value"], slow["error"]) == (2, pytest.approx(0.2, abs=1e-3))
    assert (frozen["value"], frozen["error"]) == (0, None)


def test_a_readout_of_few_bits_keeps_its_levels_when_it_needs_headroom():
    weight, bias = np.array([[1.0, -1.0, 0.0], [-1.0, 1.0, 0.0]]), np.zeros(2)
    layer = quantize_readout(FoldedReadout(weight, bias, peak=10_000), bits=2)
    assert np.array_equal(np.sign(layer.weight), weight) and np.abs(layer.weight).max() * 10_000 < 2**17
