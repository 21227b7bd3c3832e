"""`fedta run --compare`: its baselines are the runs that a user would get by asking for each."""

import numpy as np
import pytest

import fedta as api
from fedta.model.global_model import CPU
from fedta.runs.model_file import load_model
from fedta.stages.compare import score_for_comparison
from fedta.stages.load import open_data

SHORT = {"federation.rounds": 2, "federation.local_epochs": 1}


@pytest.fixture
def people(tmp_path, arrays):
    """Each of three people has one class, so none can learn the task alone."""
    names = {"speaker_train": arrays["y_train"], "speaker_test": np.where(np.arange(30) < 15, "<b>ada", "bo")}
    np.savez(tmp_path / "people.npz", **arrays, **names)
    return {"data.path": tmp_path / "people.npz", "federation.split": "person", "data.validation": 0}


def test_the_terminal_and_the_report_show_each_persons_gain(fedta, small_config, people, tmp_path):
    settings = [f"--set={key}={value}" for key, value in people.items()]
    ended = fedta(
        "run", small_config, *settings, "--set=federation.resolutions=[2]", "--compare", "--out", tmp_path / "run"
    )
    run = api.load(tmp_path / "run")
    scores = {(each["training"], each["client"]): each["accuracy"] for each in run.results["comparison"]}
    assert scores["federated", None] == run.results["resolutions"][0]["accuracy"]["quantized"] > 0.8
    assert scores["pooled", None] > 0.8 and all(scores["alone", name] < 0.6 for name in "012")
    gain = f"{100 * (scores['federated', None] - scores['alone', '1']):+.1f}"
    page = (run.path / "report.html").read_text(encoding="utf-8").split('id="comparison"')[1].split("</section>")[0]
    assert ended.returncode == 0 and gain in ended.stdout and gain in page and "&lt;b&gt;ada" in page
    forest = run.results["forest"]
    assert forest["accuracy"] > 0.8 and forest["networks"][0]["accuracy"] == scores["federated", None]
    assert "Random forest" in ended.stdout and 'id="forest"' in (run.path / "report.html").read_text(encoding="utf-8")


def test_the_baselines_equal_runs_of_one_client(small_config, tmp_path):
    compared = api.run(small_config, tmp_path / "all", settings=SHORT, export=False, compare=True).results["comparison"]
    assert [each["samples"] for each in compared] == [81] * 3 + [27] * 3 + [81] * 3

    def accuracy(name, settings, resolution):
        run = api.run(small_config, tmp_path / name, settings=SHORT | settings, export=False)
        model = load_model(run.path / "model.safetensors").model
        test = open_data(model.config).split("test")
        return score_for_comparison("alone", None, 0, model, resolution, test, CPU).accuracy

    assert compared[4]["accuracy"] == accuracy("alone", {"federation.only_client": 1}, 2)
    pooled = {"federation.resolutions": [1], "federation.server_resolution": 2}
    assert compared[8]["accuracy"] == accuracy("pooled", pooled, 4)


def test_a_private_run_is_refused_before_training(fedta, small_config, tmp_path):
    ended = fedta("run", small_config, "--set", "privacy.epsilon=8", "--compare", "--out", tmp_path / "run")
    assert ended.returncode == 2 and "spend privacy" in ended.stderr and not (tmp_path / "run").exists()


@pytest.mark.usefixtures("any_noise")
def test_resuming_a_private_run_does_not_get_round_that(small_config, tmp_path):
    api.run(small_config, tmp_path, settings=SHORT | {"privacy.epsilon": 50}, export=False)
    with pytest.raises(api.InputError, match="spend privacy"):
        api.run(small_config, tmp_path, settings=SHORT, resume=True, export=False, compare=True)
