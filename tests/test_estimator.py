"""`fedta.SpikingClassifier`, as a user of scikit-learn meets it."""

import json
import logging
import pickle
import random
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fedta import InputError, SpikingClassifier, Stream

NAMES = np.array(["rest", "run", "walk"])
SMALL = {"rate_hz": 50, "hidden": [24], "rounds": 3, "epochs": 4}


def waves(count, seed=0, rate_hz=50, seconds=0.5):
    """Three classes, each of which swings on its own channel."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % 3
    phase = 12 * np.arange(round(seconds * rate_hz)) / rate_hz + rng.uniform(0, 7, (count, 1))
    swings = (1.5 + np.sin(phase))[..., None] * (np.arange(3) == labels[:, None])[:, None]
    return swings + rng.normal(0, 0.3, swings.shape), NAMES[labels]


X, Y = waves(60)
NEW, NEW_Y = waves(30, seed=1)


def small(**changes):
    return SpikingClassifier(**SMALL | changes)


@pytest.fixture(scope="module")
def fitted():
    return small(resolutions=[1, 2]).fit(X, Y, clients=np.arange(60) // 30)


def test_it_learns_at_each_resolution_and_rate(fitted):
    assert fitted.classes_.tolist() == ["rest", "run", "walk"] and fitted.epsilon_ is None
    assert fitted.score(NEW, NEW_Y) == fitted.score(NEW, NEW_Y, resolution=2) == 1
    assert fitted.score(*waves(30, 2, rate_hz=100), rate_hz=100, resolution=2) == 1
    probabilities = fitted.predict_proba(NEW)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (fitted.classes_[probabilities.argmax(axis=1)] == NEW_Y).all()
    np.testing.assert_array_equal(fitted.predict_proba(NEW[4:5]), probabilities[4:5])
    assert [len(record.clients) for record in fitted.history_] == [2, 2, 2]


@pytest.mark.parametrize("encoder", ["value", "delta"])
def test_the_export_answers_alike_in_a_stream_and_on_files(fedta, tmp_path, encoder):
    clf = small(encoder=encoder, columns=["a", "b", "c"], resolutions=[1, 2], rounds=1).fit(X, Y)
    file = clf.export(tmp_path / "watch.net", resolution=2)  # at which the 25 rows do not fill the last step
    mixed = (NEW[:6] + NEW[1:7]) / 2
    labels, sureness = clf.predict(mixed, resolution=2).tolist(), clf.predict_proba(mixed, resolution=2).max(axis=1)
    (tmp_path / "test/run").mkdir(parents=True)
    answers = []
    for number, sample in enumerate(mixed):
        stream = Stream(file, columns=clf.columns_, rate_hz=50)
        answers += stream.push(sample) + stream.finish()
        np.savetxt(tmp_path / f"test/run/{number}.csv", sample, delimiter=",", header="a,b,c", comments="")
    simulated = json.loads(fedta("simulate", file, "--data", tmp_path, "--json").stdout)
    assert [answer.label for answer in answers] == simulated["answers"] == labels
    np.testing.assert_allclose([[answer.confidence for answer in answers], simulated["confidences"]], [sureness] * 2)


def test_a_file_of_one_window_is_simulated_whatever_its_clock_rounds_off(fedta, tmp_path):
    samples, labels = waves(60, rate_hz=30, seconds=32 / 30)
    clf = small(rate_hz=30).fit(samples, labels)
    file, rows = clf.export(tmp_path / "a.net"), np.c_[np.arange(32) / 30, samples[1]]
    np.savetxt(tmp_path / "one.csv", rows, "%.3f", ",", header="time_s,x0,x1,x2", comments="")
    assert fedta("simulate", file, "--data", tmp_path / "one.csv").stdout.split() == [labels[1]]
    np.save(tmp_path / "values.npy", samples)
    assert "as tables, with the columns x0, x1, x2" in fedta("simulate", file, "--data", tmp_path / "values.npy").stderr


def test_spike_counts_go_in_as_they_are(arrays, fedta, tmp_path):
    clf = small(rate_hz=None, dt="10ms", resolutions=[1, 2]).fit(arrays["x_train"], arrays["y_train"])
    assert clf.encoder_ == "counts" and clf.score(arrays["x_test"], arrays["y_test"]) == 1
    np.savez(tmp_path / "frames.npz", **arrays)
    file = clf.export(tmp_path / "r2.net", 2)
    simulated = json.loads(fedta("simulate", file, "--data", tmp_path / "frames.npz", "--json").stdout)
    probabilities = clf.predict_proba(arrays["x_test"], resolution=2)
    np.testing.assert_allclose(simulated["confidences"], probabilities.max(axis=1))
    halved = arrays["x_test"].reshape(30, 11, 2, 12).sum(axis=2)
    np.testing.assert_array_equal(clf.predict_proba(halved, rate_hz=50, resolution=2), probabilities)
    with pytest.raises(InputError, match="cannot be split"):
        clf.predict(halved, rate_hz=50)


def test_a_converters_integers_are_values_and_lengths_may_differ():
    def raw(samples):
        return [(2048 + 100 * sample[: 15 + n % 11]).astype(np.uint16) for n, sample in enumerate(samples)]

    clf = small().fit(raw(X), list(Y == "run"))
    assert clf.encoder_ == "value" and clf.predict(raw(NEW)).tolist() == (NEW_Y == "run").tolist()
    assert clf.predict(raw(NEW)).dtype == bool


def test_one_channel_needs_no_axis_and_a_refit_starts_anew(fitted):
    clf = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(clf.predict_proba(NEW), fitted.predict_proba(NEW))
    clf.fit(X[..., 1], np.where(Y == "run", 7, -1))
    assert clf.predict(NEW[..., 1]).tolist() == np.where(NEW_Y == "run", 7, -1).tolist()


def test_data_frames_are_matched_by_their_columns():
    def tables(samples):
        return [pl.DataFrame(sample, ["a", "b", "c"], orient="row") for sample in samples]

    clf = small().fit(tables(X), pl.Series(Y))
    assert clf.columns_ == ["a", "b", "c"]
    reordered = np.empty(len(NEW), object)
    for number, table in enumerate(tables(NEW)):
        reordered[number] = table.select("c", "a", "b")
    assert clf.score(list(reordered), NEW_Y) == clf.score(reordered, NEW_Y) == 1


def test_swapped_axes_of_a_plausible_shape_are_told_by_their_values():
    swapped = np.tile(X[:, :16], 4).transpose(0, 2, 1)  # [sample, 12 channels, 16 rows]
    with pytest.raises(InputError, match=r"seems to be \[sample, channel, time\]"):
        small().fit(swapped, Y)


def test_it_works_within_scikit_learn(capsys, caplog):
    caplog.set_level(logging.WARNING, "fedta")  # a command in this process may have turned its messages on
    groups = np.arange(60) // 15
    chain = make_pipeline(FunctionTransformer(np.negative), small())
    scores = cross_val_score(
        chain, X, Y, groups=groups, cv=GroupKFold(2), params={"spikingclassifier__clients": groups}
    )
    assert scores.min() > 0.9
    rates = [{"training.learning_rate": rate} for rate in np.array([1e-9, 0.02])]
    search = GridSearchCV(small(rounds=np.int64(2)), {"settings": rates}, cv=2, refit=False).fit(X, Y)
    assert search.best_index_ == 1 and capsys.readouterr() == ("", "")


def test_a_fit_is_repeatable_and_leaves_no_trace(fitted, tmp_path, monkeypatch, capsys):
    def states():
        logger, numpy_state = logging.getLogger("fedta"), np.random.get_state()[1].tolist()  # noqa: NPY002
        return random.getstate(), numpy_state, torch.get_rng_state().tolist(), logger.level, [*logger.handlers]

    monkeypatch.chdir(tmp_path)
    before, given = states(), X.copy()
    again = clone(fitted).set_params(verbose=True).fit(given, Y, clients=np.arange(60) // 30)
    np.testing.assert_array_equal(again.predict_proba(NEW), fitted.predict_proba(NEW))
    assert states() == before and (given == X).all() and not list(tmp_path.iterdir())
    assert "3/3" in capsys.readouterr().err
    assert (again.set_params(seed=1).fit(X, Y).predict_proba(NEW) != fitted.predict_proba(NEW)).any()


def test_a_private_fit_takes_nothing_from_the_data_without_noise(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"classes=.*data\.duration"):
        small(epsilon=8, encoder="counts").fit([*(X[1:] > 0), X[0, :20] > 0], Y)
    with pytest.raises(InputError, match="classes lacks: 'walk'"):
        small(epsilon=8, scale=1, classes=["rest", "run"]).fit(X, Y)
    clf = small(epsilon=20, classes=[*NAMES, "fall"], rounds=5).fit(*waves(240))
    assert 19.5 < clf.epsilon_ <= 20 and clf.score(NEW, NEW_Y) > 0.8 and not list(tmp_path.iterdir())
    assert clf.classes_.tolist() == ["fall", "rest", "run", "walk"]
    data = clf.model_.config.data
    assert data.offset + data.scale == pytest.approx([0.5] * 3 + [0.87] * 3, abs=0.1) and not clf.model_.temperature
    assert not any("loss" in client for record in clf.history_ for client in record.clients.values())


def changed(array, place, value):
    copy = array.astype(object if value is None else array.dtype)
    copy[place] = value
    return copy


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, (changed(X, (4, 7, 1), np.nan), Y), "NaN in sample 4, at time 7, channel 1"),
        ({}, (changed(X, 2, np.inf), Y), "infinity in sample 2"),
        ({}, (X.transpose(0, 2, 1), Y), r"seems to be \[sample, channel, time\]"),
        ({}, ([sample[: 20 + n % 3].T for n, sample in enumerate(X)], Y), r"seems to be \[sample, channel, time\]"),
        ({}, (X[:, 0, 0], Y), r"shape \[60\]"),
        ({}, (X[..., None], Y), r"must be \[time, channel\]"),
        ({}, (X.astype(str), Y), "real numbers"),
        ({}, (X * 0, Y), "only zeros"),
        ({"encoder": "spikes"}, (X, Y), "one of value, .*delta, .*counts"),
        ({"device": "gpu"}, (X, Y), "device must be"),
        ({}, ([], []), "no samples"),
        ({}, (X, Y[1:]), "y has 59 values, and X has 60"),
        ({}, (X, Y, [0, 1]), "clients has 2 values"),
        ({}, (X, Y, ["eve", *["bob"] * 59]), "these have one: eve"),
        ({}, (X, ["run"] * 60), "only one class"),
        ({}, (X, changed(Y, 3, None)), "missing .* sample 3"),
        ({}, (X, X[:, 0, 0]), "continuous"),
        ({}, (X, np.eye(60)), "one-hot"),
        ({"dt": 0.02}, (X, Y), "dt is 0.02: it must be a duration with a unit"),
        ({"dt": "20s"}, (X, Y), "less than one time step"),
        ({"rate_hz": 0.02, "dt": "20ms"}, (X, Y), "rate_hz counts the rows in a second"),
        ({"rounds": 0}, (X, Y), ": rounds is 0"),
        ({"columns": ["a"]}, (X, Y), "columns names 1 channels, and X has 3"),
        ({"encoder": "counts"}, (X, Y), "a fraction"),
        ({"settings": {"training.batchsize": 8}}, (X, Y), "did you mean training.batch_size"),
        ({"settings": {"data.dt": "5ms"}}, (X, Y), "the parameter dt"),
        ({"settings": {"model.neuron": "ssm"}}, (X, Y), "sends no spikes"),
    ],
)
def test_bad_input_to_fit_is_named(parameters, arguments, message):
    with pytest.raises(InputError, match=message):
        small(**parameters).fit(*arguments)


def test_bad_input_to_predict_is_named(fitted):
    with pytest.raises(NotFittedError):
        small().predict(X)
    for given, message in [
        (NEW.transpose(0, 2, 1), r"seems to be \[sample, channel, time\]"),
        (NEW[..., :2], "channels is 2 in X, and was 3"),
        (NEW[0], r"single sample, give \[X\]"),
        (NEW * 1000, "another unit"),
    ]:
        with pytest.raises(InputError, match=message):
            fitted.predict(given)
    with pytest.warns(UserWarning, match="Check its unit"):
        fitted.predict(NEW / 1000)
    with pytest.warns(UserWarning, match="such as 100 Hz"):
        fitted.predict(NEW.repeat(2, axis=1))


def test_gravity_shows_another_unit_but_one_free_fall_does_not():
    worn = X / 3 + [0, 0, 9.8]
    clf = small(columns=["acc_x", "acc_y", "acc_z"], rounds=1, epochs=1).fit(worn, Y)
    with pytest.raises(InputError, match=r"are in g, .* Multiply them by 9\.807"):
        clf.predict(worn / 9.8)
    assert clf.predict(changed(worn, 0, worn[0] / 9.8))[1:].tolist() == clf.predict(worn[1:]).tolist()


def test_an_export_replaces_only_its_own_kind_and_checks_the_chip(fitted, tmp_path):
    (notes := tmp_path / "notes.net").write_text("mine")
    with pytest.raises(InputError, match="is kept"):
        fitted.export(notes)
    with pytest.raises(InputError, match="'fpga'"):
        fitted.export(tmp_path / "a.net", target="fpga")
    first = fitted.export(tmp_path / "a.net").read_bytes()
    assert fitted.export(tmp_path / "a.net", 2).read_bytes() != first and notes.read_text() == "mine"
    with pytest.warns(UserWarning, match="does not fit the chip"):
        small(rounds=1, epochs=1, settings={"chip.cores": 1, "chip.neurons": 8}).fit(X, Y).export(tmp_path / "b.net")


def test_the_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[1] / "examples/estimator.py"))
    assert capsys.readouterr().out == "1.0 watch.net\n" and Stream("watch.net").classes == ("run", "walk")


def test_importing_fedta_waits_for_neither_torch_nor_scikit_learn():
    code = "import sys, fedta.cli; sys.exit(bool({'sklearn', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
