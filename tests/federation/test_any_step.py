"""One reset-free model at time steps at which no client trained."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.signal import lfilter

from fedta import InputError, run
from fedta.config import load_config
from fedta.nn import ResetFree, adapt
from fedta.runs.folder import RunFolder
from fedta.runs.model import Model, to_folded_network, to_integer_network
from fedta.runs.model_file import load_model
from fedta.runs.training_data import TrainingData
from fedta.stages.time_steps import step_warnings
from fedta_sim import Frames
from fedta_sim.score import score

MS = 10**6


def test_the_neuron_is_a_linear_filter_and_a_threshold():
    drive, kept = 1 + torch.randn(2, 50, 3, generator=torch.Generator().manual_seed(0)), np.exp(-0.25)
    spikes = ResetFree(0.01, 0.04)(drive, torch.full((3,), 2.0), torch.full((3,), -0.7))
    assert 0.2 < spikes.mean() < 0.8
    np.testing.assert_array_equal(spikes.detach(), 2 * lfilter([1 - kept], [1, -kept], drive, axis=1) - 0.7 > 1)


def test_adapted_to_a_longer_step_it_gives_every_fourth_spike():
    drive, neuron = 1 + torch.randn(4, 30, 8, generator=torch.Generator().manual_seed(0)), ResetFree(0.01, 0.04)
    fine = neuron(drive.repeat_interleave(4, dim=1))[:, 3::4]
    assert not torch.equal(neuron(drive), fine) and torch.equal(adapt(neuron, 4)(drive), fine)


def test_the_default_neuron_and_its_statistics():
    def filled(**settings):
        config = load_config("demo", settings).for_duration(10**9)
        return config.model.neuron, config.federation.norm, config.model.scale_input, config.model.time_constant // MS

    assert filled() == ("reset-free", "shared", True, 40)
    assert filled(**{"model.scale_input": False}) == ("reset-free", "per-resolution", False, 40)
    assert filled(**{"model.current_time_constant": "0ms"}) == filled()
    assert filled(**{"model.neuron": "loihi"}) == ("loihi", "per-resolution", False, 20)
    with pytest.raises(InputError, match=r'needs model\.neuron = "loihi"'):
        filled(**{"model.current_time_constant": "5ms"})
    with pytest.raises(InputError, match=r"needs model\.scale_input"):
        filled(**{"model.scale_input": False, "federation.norm": "shared"})


@pytest.fixture(scope="module")
def coarse(small_config, tmp_path_factory):
    settings = {"federation.resolutions": [4], "model.time_constant": "40ms"}
    return run(small_config, tmp_path_factory.mktemp("coarse"), settings=settings, export=False)


def test_a_finer_step_needs_no_data_and_fires_as_often(lava, coarse, caplog):
    caplog.set_level("WARNING", "fedta")
    coarse.export(1), coarse.export(4)
    fine, trained = coarse.results["other_resolutions"][0], coarse.results["resolutions"][0]
    assert fine["accuracy"]["quantized"] == fine["accuracy"]["back_to_back"] == 1 and fine["lava"]["mismatches"] == 0
    assert fine["fit"]["fits"] and not fine["notes"] and not caplog.records
    first, second = (entry["counts"]["simulated"][0] for entry in (fine, trained))
    assert first["state_updates"] == first["neuron_updates"] == 22 * 24
    assert first["spikes"] / 22 == pytest.approx(second["spikes"] / 6, rel=0.2)
    assert len(load_model(coarse.path / "model.safetensors").model.statistics) == 1


@pytest.mark.parametrize("finer", [4, 40, 400])
def test_a_burst_within_one_fine_step_overflows_nothing(coarse, arrays, finer):
    """Each trained step's events all come at once, which no client has seen."""
    network = to_integer_network(load_model(coarse.path / "model.safetensors").model, 40 * MS // finer)
    counts = Frames.from_dense(arrays["x_train"]).coarsen(4).padded(np.int32)
    bursts = np.zeros((len(counts), counts.shape[1] * finer, 12), np.int32)
    bursts[:, ::finer] = counts
    result = score(network, Frames.from_dense(bursts))
    assert result.overflows[:2] == [(0, 0, 0)] * 2 and np.mean(result.predictions == arrays["y_train"]) > 0.9


@pytest.mark.parametrize(("resolution", "words"), [(11, "too coarse for what the model learnt"), (0.05, "clamped")])
def test_a_step_that_is_too_coarse_or_too_fine_is_named(fedta, coarse, resolution, words):
    done = fedta("export", coarse.path, "--resolution", resolution)
    entry = next(entry for entry in coarse.results["other_resolutions"] if entry["resolution"] == resolution)
    assert done.returncode == 0 and done.stderr.count(words) == 1 and any(words in note for note in entry["notes"])


def test_trial_steps_are_what_an_export_then_gives(fedta, coarse, pictures):
    assert fedta("export", coarse.path).returncode == 0
    trials = {step["resolution"]: step for step in coarse.results["trial_steps"]}
    assert list(trials) == [1, 2, 8] and not (coarse.path / "export/r2.net").exists()
    assert "Choosing a time step" in (coarse.path / "report.html").read_text("utf-8")
    coarse.export(2)
    entry = next(entry for entry in coarse.results["other_resolutions"] if entry["resolution"] == 2)
    assert trials[2]["accuracy"] == entry["accuracy"]["quantized"]
    assert trials[2]["simulated_loihi"] == entry["energy"]["simulated_loihi"] > trials[2]["simulated_loihi_graded"] / 2


def test_calibrating_refuses_one_sided_samples_and_keeps_what_it_replaces(fedta, small_config, arrays, tmp_path):
    pytest.importorskip("nir")

    def calibrated(samples):
        np.save(tmp_path / "x.npy", samples)
        done = fedta("export", trained.path, "--resolution", 1, "--calibrate", tmp_path / "x.npy", "--format", "nir")
        return done.returncode, done.stderr, (folder / "r1.safetensors").read_bytes()

    settings = {"model.neuron": "loihi", "federation.resolutions": [2]}
    trained = run(small_config, tmp_path / "run", settings=settings, export=False)
    folder, frames = trained.path / "calibrated", arrays["x_train"]
    one_class = np.tile(frames[::3], (3, 1, 1))
    fair, few, lopsided = map(calibrated, (frames, frames[:12], one_class))
    assert (fair[0], few[0]) == (0, 0) and "may be far off" in few[1] and "may be far off" not in fair[1]
    assert lopsided[0] == 2 and "one-sided" in lopsided[1] and lopsided[2] == few[2]
    assert (folder / "r1-earlier-1.safetensors").read_bytes() == fair[2] != few[2]

    record = TrainingData.read(trained.path / "fingerprints.npz")
    record.samples["label"][2:] = 0  # as if the training data had been as one-sided
    record.write(trained.path / "fingerprints.npz")
    assert calibrated(one_class)[0] == 0


@pytest.mark.parametrize("settings", [{"model.neuron": "loihi"}, {"federation.adaptation": "none"}, {}])
def test_a_model_that_does_not_carry_over_says_so(coarse, settings):
    model = load_model(coarse.path / "model.safetensors").model
    changed = replace(model, config=RunFolder(coarse.path).read_config(settings))
    assert any("only reset-free" in text for text in step_warnings(changed, 1)) == bool(settings)


def test_a_client_alone_trains_at_coarser_steps_as_far_as_the_time_constant():
    config = load_config("demo", {"federation.resolutions": [1], "model.time_constant": "40ms"})
    assert [config.own_view_steps_ns(ms * MS) for ms in (5, 20, 40)] == [[10 * MS, 20 * MS], [40 * MS], []]
    assert not load_config("demo", {"model.neuron": "loihi", "model.time_constant": "40ms"}).own_view_steps_ns(MS)


def test_without_batch_norm_both_neurons_have_room_for_input_that_is_as_loud():
    room = {}
    for neuron in ("reset-free", "loihi"):
        config = load_config("demo", {"model.neuron": neuron, "model.batch_norm": False}).for_duration(1000 * MS)
        layer = to_folded_network(Model.initial(config, (40,), ("a", "b"), 1000 * MS), 40 * MS).layers[0]
        room[neuron] = np.median(layer.peak / np.abs(layer.weight).sum(axis=1))  # in counts on every channel
    assert room["reset-free"] >= room["loihi"]
