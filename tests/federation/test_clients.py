"""Clients share nothing while they train, and every tensor that they send has a declared role."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Lock

import pytest
import torch
from torch import nn

from fedta.config import load_config
from fedta.model.global_model import CPU
from fedta.model.roles import Role, declared_roles
from fedta.runs.model import Model
from fedta.stages.clients import make_clients
from fedta.stages.prepare import prepare


def model_and_clients(config_file, settings=None):
    prepared = prepare(load_config(config_file, settings), CPU)
    model = Model.initial(prepared.config, prepared.dataset.shape, prepared.dataset.classes, prepared.longest_ns)
    return model, make_clients(model, prepared.shards, None, CPU)


def test_clients_that_train_side_by_side_give_the_same_bits(small_config):
    model, clients = model_and_clients(small_config)
    in_turn = [client.train(0, model.state_at(client.dt_ns)).state for client in clients]

    # They take turns epoch by epoch, since not every threading layer of numba allows two kernels at once.
    model, clients = model_and_clients(small_config)
    turn, epoch_ended = Lock(), Barrier(len(clients), timeout=60)

    def let_the_others_train():
        turn.release()
        epoch_ended.wait()
        turn.acquire()

    def train(client):
        client.on_epoch = let_the_others_train
        with turn:
            return client.train(0, model.state_at(client.dt_ns)).state

    with torch.random.fork_rng([]), ThreadPoolExecutor(len(clients)) as threads:
        torch.testing.assert_close(list(threads.map(train, clients)), in_turn, rtol=0, atol=0)


def test_each_tensor_has_the_role_that_its_module_declares(small_config):
    roles = model_and_clients(small_config)[0].layout.roles
    assert {name.removeprefix("hidden.0."): role for name, role in roles.items() if "hidden.0." in name} == {
        "synapses.weight": Role.WEIGHT,
        "delay_seconds": Role.DELAY,
        **dict.fromkeys(["norm.scale", "norm.shift"], Role.AFFINE),
        **dict.fromkeys(["norm.mean", "norm.variance", "norm.batches"], Role.STATISTIC),
        "norm.peak": Role.PEAK,
        **dict.fromkeys(["neuron.log_step", "neuron.log_rate"], Role.DYNAMICS),
    }


def test_a_role_is_never_guessed_from_a_name():
    layer = nn.Module()
    layer.roles, layer.neuron = {"neuron": Role.DYNAMICS}, nn.BatchNorm1d(2)
    assert set(declared_roles(layer).values()) == {Role.DYNAMICS}  # although one is called weight
    layer.weight = nn.Parameter(torch.ones(1))
    with pytest.raises(TypeError, match="weight has no role"):
        declared_roles(layer)
