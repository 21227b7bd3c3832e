import numpy as np
import pytest

from fedta_hardware import Cuba, DenseLayer
from fedta_hardware.costs import CMOS_45NM, LOIHI
from fedta_hardware.network import INTEGRATOR
from fedta_sim import Frames, Simulator
from fedta_sim import score as scoring
from fedta_sim.counts import LayerCounts, count_events
from fedta_sim.energy import dense_energy_joules, event_energy_joules
from tests.networks import network_of, random_case


def test_a_network_counted_on_paper():
    zeros = np.zeros(2, np.int32)
    hidden = DenseLayer(np.array([[10, 0], [2, 2]], np.int32), zeros, Cuba(4096, 0, 9))
    readout = DenseLayer(np.array([[2, 4], [0, 6]], np.int32), zeros, INTEGRATOR)
    frames = Frames.from_dense(np.array([[[3, 0], [0, 1], [1, 0]]]))
    # Neuron 0 fires at steps 0 and 2. Neuron 1 climbs 6, 8, 10 and fires at step 2.
    scored = scoring.score(network_of([hidden, readout]), frames)
    assert scored.counts == [LayerCounts(12, 4 * 2 + 1, 5, 6, 6, 3), LayerCounts(12, 2 * 1 + 2, 3, 6, 6, 0)]
    assert dense_energy_joules(scored.counts) * 1e12 == pytest.approx(36 * 3.2)
    assert event_energy_joules(scored.counts, CMOS_45NM) * 1e12 == pytest.approx(13 * 0.1 + 12 * 3.2)
    assert event_energy_joules(scored.counts, LOIHI) * 1e12 == pytest.approx(13 * 23.6 + 3 * 81 + 9 * 52 + 8 * 1.7)


def test_chunks_change_nothing(monkeypatch):
    network, frames = random_case(1, "axonal")
    frames = frames.select([0, 1, 2, 3, 0])
    trace = Simulator(network).run(frames)
    monkeypatch.setattr(scoring, "CHUNK_STATES", 1)
    scored = scoring.score(network, frames)
    np.testing.assert_array_equal(scored.predictions, trace.predictions)
    for found, expected in zip(scored.counts, count_events(network, frames, trace), strict=True):
        assert vars(found) == pytest.approx(vars(expected))
