"""The simulator's state, which lets a recording run in pieces."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st

from fedta_hardware import InputError
from fedta_sim import Frames, Simulator
from tests.support.networks import KINDS, random_case, run_in_pieces


def assert_same_state(one, other):
    for ours, theirs in zip((*one.neurons, *one.in_flight), (*other.neurons, *other.in_flight), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def with_delays(network, rng):
    """Give every dense layer delays, by input or by synapse, so that they follow a conv too."""

    def delayed(layer):
        delay = rng.integers(0, rng.choice([3, 20, 63]), layer.weight.shape, dtype=np.int32)
        return replace(layer, delay=delay if rng.random() < 0.5 else np.tile(delay[0], (layer.outputs, 1)))

    return replace(network, layers=tuple(layer if layer.geometry else delayed(layer) for layer in network.layers))


@given(st.integers(0, 10_000), st.sampled_from(["conv", "pool", *KINDS]), st.sampled_from([40, 7, 2]))
def test_pieces_of_any_size_equal_one_piece(seed, kind, longest):
    rng, (network, frames) = np.random.default_rng(seed), random_case(seed, kind)
    simulator = Simulator(with_delays(network, rng))
    whole, (pieces, state) = simulator.run(frames), run_in_pieces(simulator, frames, rng, longest)
    assert whole.spikes[0].counts.nnz and not len(whole.mismatches(pieces))
    np.testing.assert_array_equal(pieces.overflows, whole.overflows)
    assert_same_state(state, simulator.advance(frames)[1])


def test_every_part_of_the_state_matters_and_none_is_changed():
    network, frames = random_case(0, "axonal")
    simulator = Simulator(network)
    _, state = simulator.advance(frames)
    before, (continued, _) = deepcopy(state), simulator.advance(frames, state)
    assert_same_state(state, before)
    for part in ("neurons", "in_flight"):
        cleared = replace(state, **{part: tuple(map(np.zeros_like, getattr(state, part)))})
        assert len(continued.mismatches(simulator.advance(frames, cleared)[0]))


def test_an_empty_piece_keeps_the_state_and_the_readout():
    network, frames = random_case(0, "synaptic")
    simulator = Simulator(network)
    trace, state = simulator.advance(frames)
    empty, kept = simulator.advance(Frames.from_dense(np.zeros((len(frames), 0, network.inputs), int)), state)
    np.testing.assert_array_equal(empty.readout, trace.readout)
    assert_same_state(kept, state)


def test_the_state_of_other_samples_or_of_another_network_is_refused():
    network, frames = random_case(0, "plain")
    _, state = Simulator(network).advance(frames)
    for other, samples in ((network, frames.select([0])), (with_delays(network, np.random.default_rng(0)), frames)):
        with pytest.raises(InputError, match="does not belong to this network"):
            Simulator(other).advance(samples, state)
