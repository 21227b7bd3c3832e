"""A row of channels has defaults that are found late. They must hold however the run is trained."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from fedta.config import load_config
from fedta.config.sections import ClientConfig
from fedta.model.global_model import CPU
from fedta.privacy.budget import Budget
from fedta.remote.device.answers import Device
from fedta.remote.server import serve as serving
from fedta.remote.server.federation import RoundPolicy
from fedta.runs.folder import RunFolder
from fedta.runs.model_file import load_model
from fedta.stages.train import train
from tests.support.direct_link import Link


def test_a_served_and_a_stored_config_train_the_model_of_one_process(site, monkeypatch):
    monkeypatch.setenv("FEDTA_CACHE", "cache")
    rng, labels = np.random.default_rng(0), np.arange(30) % 2
    counts = rng.poisson(0.2 + (np.arange(66) // 33 == labels[:, None, None]), (30, 30, 66))
    np.savez("row", x_train=counts[:24], y_train=labels[:24], x_test=counts[24:], y_test=labels[24:])
    client = {"name": "a", "path": str(Path("row.npz").resolve()), "dt": "10ms"}
    settings = {"federation.rounds": 1, "federation.local_epochs": 1}
    local, stored, served = (RunFolder(Path(name)) for name in ("local", "stored", "served"))
    train(load_config("3.toml", settings | {"clients": [client]}), local)
    train(local.read_config(), stored)  # as a run resumes, and as its baselines are trained
    with ExitStack() as held:
        link = Link([Device(ClientConfig(**client), Budget(Path("a"), None), None, CPU, held)])
        monkeypatch.setattr(serving, "SuperLink", lambda _: link)
        hosting = serving.Hosting(None, None, 1, RoundPolicy(None, 60))
        serving.serve(load_config("3.toml", settings), served, hosting, resume=False)
    expected, *others = (load_model(folder.model_file).model for folder in (local, stored, served))
    assert expected.spec.receptive_field < 1 and expected.spec.channel_delay_ns
    for model in others:
        torch.testing.assert_close(model.parameters, expected.parameters, rtol=0, atol=0)
