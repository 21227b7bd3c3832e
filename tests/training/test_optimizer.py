"""Our calls of the fused kernels, against `torch.optim`."""

from copy import deepcopy

import pytest
import torch

from fedta.config import load_config
from fedta.config.specs import network_spec, training_spec
from fedta.model.network import Network
from fedta.model.roles import Role
from fedta.training.optimizer import Optimizer


@pytest.mark.parametrize("name", ["adamw", "sgd"])
def test_the_steps_are_torchs(name):
    config = load_config("demo", {"training.optimizer": name, "model.hidden": [5, 4]}).for_duration(10**9)
    network = Network(network_spec(config, (3,), 2))
    ours, theirs = (each.parameters_of(Role.WEIGHT) for each in (network, deepcopy(network)))
    kind, more = (torch.optim.SGD, {"momentum": 0.9}) if name == "sgd" else (torch.optim.AdamW, {"betas": (0.9, 0.99)})
    optimizers = (
        Optimizer(network, ours, training_spec(config).optimizer),
        kind(theirs.values(), 0.02, weight_decay=0.01, **more),
    )
    for step in range(3):
        for optimizer, weights in zip(optimizers, (ours, theirs), strict=True):
            optimizer.zero_grad()
            loss = sum(
                weight.T.contiguous().sin().sum() for weight in list(weights.values())[step:]
            )  # some get no gradient
            optimizer.backward(loss) if weights is ours else loss.backward()
            optimizer.step()
    torch.testing.assert_close(ours, theirs)
