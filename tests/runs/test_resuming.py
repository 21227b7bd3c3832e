"""A run that has begun keeps its meaning, whatever happens to fedta's defaults and comments."""

import re
import tomllib
from pathlib import Path

import pytest

import fedta
from fedta.config import load_config
from fedta.config.load import flatten
from fedta.config.render import render_config
from fedta.federation.client import PlainClient
from fedta.runs.folder import RunFolder
from fedta.runs.migrate import ADDED_KEYS

RELEASED = Path(__file__).parents[1] / "fixtures/format-1/private/config.toml"


def stopped(config, out, settings, monkeypatch, after):
    train = PlainClient.train

    def interrupted(self, round_index, state):
        if round_index == after:
            raise KeyboardInterrupt
        return train(self, round_index, state)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(PlainClient, "train", interrupted)
        fedta.run(config, out, settings=settings, export=False)


def weights(config, out, settings=None, resume=False):
    run = fedta.run(config, out, settings=settings, resume=resume, export=False)
    return [value.tolist() for value in run.network(1).state_dict().values()]


@pytest.mark.parametrize("after", [0, 1])
def test_unset_keys_take_the_stored_values(small_config, tmp_path, monkeypatch, after):
    former_defaults = {"training.learning_rate": 0.005, "model.neuron": "delta-lif", "augment.gain": 0.0}
    stopped(small_config, tmp_path / "run", former_defaults, monkeypatch, after)
    with pytest.raises(fedta.InputError, match=r"began with training.learning_rate = 0.005, not 0.02"):
        weights(small_config, tmp_path / "run", {"training.learning_rate": 0.02}, resume=True)
    resumed = weights(small_config, tmp_path / "run", resume=True)
    assert resumed == weights(small_config, tmp_path / "whole", former_defaults)


def test_reworded_comments_do_not_stop_a_run_before_its_first_round(small_config, tmp_path, monkeypatch):
    stopped(small_config, tmp_path / "run", {}, monkeypatch, after=0)
    stored = tmp_path / "run/config.toml"
    stored.write_text(re.sub("#.*", "# in other words", stored.read_text(encoding="utf-8")), encoding="utf-8")
    assert weights(small_config, tmp_path / "run", resume=True) == weights(small_config, tmp_path / "whole")


def test_an_aggregators_state_is_resumed(small_config, tmp_path, monkeypatch, momentum):
    stopped(small_config, tmp_path / "run", momentum, monkeypatch, after=2)
    resumed = weights(small_config, tmp_path / "run", resume=True)
    assert resumed == weights(small_config, tmp_path / "whole", momentum) != weights(small_config, tmp_path / "plain")


def test_a_key_that_a_stored_run_lacks_behaves_as_in_the_first_release(monkeypatch, momentum):
    monkeypatch.setitem(ADDED_KEYS, "federation.aggregator", "momentum")  # as if the default had been that one
    assert RunFolder(RELEASED.parent).read_config().federation.aggregator == "momentum"


def test_an_earlier_runs_config_keeps_its_meaning_when_it_is_written_again(tmp_path):
    began, folder = RunFolder(RELEASED.parent).read_config(), RunFolder(tmp_path)
    folder.write_config(began)
    assert folder.has_begun() and folder.resumed_config(load_config(folder.config_file)) == began
    assert not began.privacy.isolate_samples and load_config(folder.config_file).privacy.isolate_samples


def test_every_new_key_says_how_the_first_release_behaved():
    def keys(text):
        sections = re.split(r"(?m)^# \[\[clients]]", text)[0]  # a client's keys only override those of [data]
        return flatten(tomllib.loads(re.sub(r"(?m)^(?:# )?(\w+) =.*", r"\1 = 0", sections))).keys()

    present = keys(render_config(load_config(RELEASED)))
    assert present - keys(RELEASED.read_text(encoding="utf-8")) == ADDED_KEYS.keys()
