"""The network in C against the simulator. benchmarks/c_agreement.py runs many more, with the sanitizers."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from fedta_export.c import network_part
from fedta_hardware import Cuba, Geometry, InputError, Layer
from fedta_hardware.neurons.cuba import INTEGRATOR
from fedta_hardware.neurons.sigma_delta import SigmaDelta
from fedta_sim import Frames
from tests.support.c_networks import KINDS, random_case, run_in_c, simulated
from tests.support.networks import network_of, random_layer

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


@needs_compiler
def test_every_kind_of_network_gives_the_simulators_spikes_and_a_changed_weight_does_not(tmp_path):
    cases = {kind: random_case(0, kind) for kind in KINDS}
    network, frames = cases["loihi"]
    weight = network.layers[0].weight.copy()
    weight[0, 1] *= -1
    changed = replace(network, layers=(replace(network.layers[0], weight=weight), *network.layers[1:]))

    *printed, of_changed = run_in_c([*cases.values(), (changed, frames)], tmp_path, ["-O0"])

    differing = [k for k, found in zip(KINDS, printed, strict=True) if not np.array_equal(found, simulated(*cases[k]))]
    assert differing == []
    assert not np.array_equal(of_changed, simulated(network, frames))


@needs_compiler
def test_what_a_reset_free_neuron_keeps_of_its_voltage_decides_a_spike(tmp_path):
    # An input of 11 is 64 above the threshold. One of -4096 before it leaves -64 behind, and -4095 only -63.
    layer = Layer(np.ones((1, 1), np.int32), np.zeros(1, np.int32), Cuba(4096, 4095, 10))
    frames = Frames.from_dense(np.array([[[-4096], [11]], [[-4095], [11]]]))

    (printed,) = run_in_c([(network_of([layer]), frames)], tmp_path, ["-O1", "-DFEDTA_LONG_MULTIPLY=0"])

    silent, spike = [0, 0], [0, 0, 1, 0]  # the score and the class, after any (layer, neuron)
    assert printed.tolist() == 3 * silent + spike


def test_tables_and_state_hold_only_what_is_needed():
    rng = np.random.default_rng(0)
    hidden = replace(random_layer(rng, 96, 96, "plain"), neuron=Cuba(4096, 100, 400), bias=np.zeros(96, np.int32))

    def part(**changes):
        return network_part(network_of([replace(hidden, **changes)]), "net")

    assert part().flash_bytes == 96 * 96
    assert part(weight=hidden.weight >> 5 << 5).flash_bytes == 96 * 96 // 2
    assert part(weight=hidden.weight >> 7 << 7).flash_bytes == 96 * 96 // 4
    assert part(weight=hidden.weight * (rng.random((96, 96)) < 0.1)).flash_bytes < 96 * 96 // 4
    assert part().ram_bytes - part(neuron=Cuba(4096, 4095, 400)).ram_bytes == 2 * 96
    assert part().ram_bytes - part(neuron=Cuba(4096, 4096, 400)).ram_bytes == 4 * 96


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"neuron": SigmaDelta(1)}, "layer 0 has sigma-delta"),
        ({"geometry": Geometry((1, 9000, 9000), 1, (1, 1))}, "layer 0 has 81,000,000 neurons"),
    ],
)
def test_a_layer_that_the_runtime_cannot_hold_is_refused_by_name(changes, message):
    layer = Layer(
        np.ones((1, 1, 1, 1), np.int32), np.zeros(1, np.int32), INTEGRATOR, None, Geometry((1, 2, 2), 1, (1, 1))
    )
    layer = replace(layer, **changes)
    ones = np.ones((1, 1, 1, 1), np.int32)
    side = layer.shape[1]
    readout = Layer(ones, layer.bias, INTEGRATOR, None, Geometry(layer.shape, 1, (1, 1), (side, side)))
    with pytest.raises(InputError, match=message):
        network_part(network_of([layer, readout]), "net")
