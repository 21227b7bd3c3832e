"""Training and the choice of a model where a class is rare."""

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

import fedta as api
from fedta import InputError
from fedta.config import load_config
from fedta.model.global_model import CPU
from fedta.model.tally import added, macro_f1, tally_of
from fedta.runs.migrate import stored_config
from fedta.runs.results import HeldOut
from fedta.stages.prepare import prepare

MEANS = {"usual": (2.0, 2.0), "rare": (2.6, 1.4)}  # they overlap, so the best accuracy gives up most rare samples
SMALL = {"model": {"hidden": [16]}, "federation": {"resolutions": [1], "rounds": 3, "local_epochs": 2}}
SMALL["augment"] = dict.fromkeys(("channel_jitter", "channel_stretch", "channel_gain", "gain", "time_stretch"), 0)


def drawn(labels, seed):
    return np.random.default_rng(seed).poisson([[MEANS[label]] * 12 for label in labels]).astype(np.uint8)


@pytest.fixture
def table(tmp_path):
    """Twenty people, of whom one has most of the rare samples, and three have a few."""
    people = np.repeat([f"p{n}" for n in range(20)], 60)
    labels = np.array(["usual"] * len(people))
    labels[[*range(28), *range(60, 64), *range(120, 124), *range(180, 184)]] = "rare"
    tested = np.repeat([*MEANS], 20)
    train = {"x_train": drawn(labels, 0), "y_train": labels, "person_train": people}
    np.savez(tmp_path / "data.npz", **train, x_test=drawn(tested, 1), y_test=tested, person_test=["new"] * 40)
    return SMALL | {"data": {"path": str(tmp_path / "data.npz"), "dt": "10ms"}}


def test_a_rare_class_is_found_without_a_flood_of_false_alarms(table, tmp_path):
    recalls = {}
    for name, settings in (("found", {}), ("none", {"training.class_weights": {}})):
        run = api.run(table, tmp_path / name, settings=settings, export=False)
        for label in MEANS:
            answers = run.network(1)(torch.from_numpy(drawn([label] * 500, 2)).float()).argmax(1)
            recalls[name, label] = float((answers == run.classes.index(label)).float().mean())
        assert ("macro_f1" in run.results["rounds"][-1]["group"]) == (name == "found")
    assert recalls["none", "rare"] < 0.4 and recalls["found", "rare"] > 0.55 and recalls["found", "usual"] > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_validation_takes_people_who_have_some_of_the_rare_class(table, seed):
    prepared = prepare(load_config(table, {"seed": seed}), CPU)
    rare = prepared.dataset.classes.index("rare")
    assert np.count_nonzero(prepared.validation[1][0].labels == rare) == 4
    assert prepared.config.training.class_weights == {"rare": pytest.approx((1044 / 36) ** 0.7, 0.01), "usual": 1}


def test_private_and_stored_runs_weigh_nothing(table):
    for trains in ("readout", "all"):
        private = load_config(table | {"privacy": {"epsilon": 8, "trains": trains}})
        assert private.training.class_weights == {}
    assert stored_config(table | {"training": {}}, "an earlier run").training.class_weights == {}
    with pytest.raises(InputError, match="class_weights names fall, and the classes are rare"):
        prepare(load_config(table, {"training.class_weights": {"fall": 3}}), CPU)


def test_a_fitted_model_that_gives_up_the_rare_class_is_not_better():
    labels = np.repeat([0, 1], [95, 5])
    earlier, fitted = np.repeat([0, 1], [88, 12]), np.zeros(100, np.int64)
    halves = [tally_of(labels[first::2], earlier[first::2], 2) for first in (0, 1)]
    assert macro_f1(added(halves)) == pytest.approx(f1_score(labels, earlier, average="macro"))
    plain = HeldOut(samples=100, earlier=93, fitted=95)
    weighted = plain + HeldOut(earlier_tally=added(halves), fitted_tally=tally_of(labels, fitted, 2))
    assert plain.fitted_is_better and not weighted.fitted_is_better
