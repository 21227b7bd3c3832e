import tomllib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fedta_hardware import Cuba, InputError, Layer
from fedta_hardware.costs import CMOS_45NM, costs_from_table
from fedta_hardware.neurons.cuba import INTEGRATOR
from fedta_hardware.placement import place
from fedta_hardware.target import LOIHI_2, Target
from fedta_sim import Frames, Simulator, score as scoring
from fedta_sim.energy import LayerCounts, count_events, dense_energy_joules, event_energy_joules, joules_by_kind
from tests.support.networks import network_of, random_case
from tests.support.outside import neurobench_operations, sanafe_joules


def counts_of(network, frames, graded=False, **limits):
    placement = place(network, Target(**limits))
    return count_events(network, placement, scoring.score(network, frames).activity, graded)


def test_a_network_counted_on_paper():
    zeros = np.zeros(2, np.int32)
    hidden = Layer(np.array([[10, 0], [2, 2]], np.int32), zeros, Cuba(4096, 0, 9))
    network = network_of([hidden, Layer(np.array([[2, 4], [0, 6]], np.int32), zeros, INTEGRATOR)])
    frames = Frames.from_dense(np.array([[[3, 0], [0, 1], [1, 0]]]))
    # Neuron 0 fires at steps 0 and 2. Neuron 1 climbs 6, 8, 10 and fires at step 2.
    counts = counts_of(network, frames)
    assert counts == [LayerCounts(12, 4 * 2 + 1, 5, 6, 6, 3), LayerCounts(12, 2 * 1 + 2, 3, 6, 6, 0)]
    assert dense_energy_joules(counts) * 1e12 == pytest.approx(36 * 3.2)
    assert event_energy_joules(counts, CMOS_45NM) * 1e12 == pytest.approx(13 * 0.1 + 12 * 3.2)
    assert event_energy_joules(counts, LOIHI_2.costs) * 1e12 == pytest.approx(13 * 23.6 + 3 * 81 + 9 * 52 + 8 * 1.7)

    # Graded, the count of 3 is one message, and each of its synapses multiplies.
    graded = counts_of(network, frames, graded=True)
    assert graded == [LayerCounts(12, 2 * 2 + 1, 3, 6, 6, 3, multiplications=5), counts[1]]
    assert joules_by_kind(graded[0], CMOS_45NM)["synapse"] * 1e12 == pytest.approx(5 * 3.2)


def test_hops_counted_on_paper():
    """With a neuron a core, 20 neurons fill the four tiles of the first column, and the first of the next."""
    layer = Layer(np.full((20, 1), 2, np.int32), np.zeros(20, np.int32), INTEGRATOR)
    (counts,) = counts_of(network_of([layer]), Frames.from_dense(np.array([[[2]]])), neurons=1)
    assert (counts.messages, counts.hops_east_west, counts.hops_north_south) == (2 * 20, 2 * 4, 2 * 4 * (1 + 2 + 3))
    assert joules_by_kind(counts, LOIHI_2.costs)["message"] * 1e12 == pytest.approx(40 * 1.7 + 8 * 3 + 48 * 4)


def test_chunks_change_nothing(monkeypatch):
    network, frames = random_case(1, "axonal")
    frames = frames.select([0, 1, 2, 3, 0])
    whole, counts = Simulator(network).run(frames), counts_of(network, frames)
    monkeypatch.setattr(scoring, "CHUNK_STATES", 1)
    np.testing.assert_array_equal(scoring.score(network, frames).predictions, whole.predictions(network))
    assert counts_of(network, frames) == counts


@pytest.mark.parametrize("kind", ["plain", "ties", "conv"])
def test_operations_equal_neurobenchs(lava, kind):
    pytest.importorskip("neurobench")
    network, frames = random_case(0, kind)
    layers = (
        replace(layer, neuron=replace(layer.neuron, threshold=np.max(layer.neuron.threshold).item()))
        for layer in network.layers
    )
    network, frames = replace(network, layers=tuple(layers)), frames.with_length(25)
    # NeuroBench counts a count above 1 once, as a MAC, which is our graded input.
    ours = sum(layer.synaptic_operations for layer in counts_of(network, frames, graded=True))
    assert neurobench_operations(network, frames) == ours


def test_energy_is_near_sanafes():
    pytest.importorskip("sanafe")
    costs = costs_from_table(tomllib.loads(Path("examples/sanafe-costs.toml").read_text()), "the example")
    network, frames = random_case(0, "axonal")
    joined = Frames.from_rows(frames.counts, [frames.lengths.sum()])
    ours = Counter()
    for layer in counts_of(network, joined, neurons=1):
        ours.update(joules_by_kind(layer, costs))
    theirs = sanafe_joules(network, place(network, Target(neurons=1)), joined.sample(0))
    for part, joules in ours.items():
        assert joules / theirs[part] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("table", "message"),
    [({"message": 1}, "unknown key message"), ({"message_pj": -1}, "0 or more"), ({"source": "x"}, "gives no cost")],
)
def test_a_bad_cost_table_is_named(table, message):
    with pytest.raises(InputError, match=message):
        costs_from_table(table, "costs.toml")
