"""The random forest of `--compare`: its features, its scores, and what is said of it."""

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score

import fedta as api
from fedta.data.features import BANDS, frame_features, signal_features
from fedta.report.comparison import forest_sentence
from fedta.runs.confidence_intervals import jackknife_margin
from fedta.runs.folder import RunFolder
from fedta_sim.frames import Frames


@pytest.mark.parametrize("rate_hz", [400, 2000])
def test_a_tone_has_its_known_features_at_any_rate(rate_hz):
    tone = 5 + 2 * np.sin(2 * np.pi * 25 * np.arange(rate_hz) / rate_hz + 0.1)
    (features,) = signal_features(tone[None, None], rate_hz, np.geomspace(1, 2**BANDS, BANDS + 1))
    assert features[:10] == pytest.approx([5, 2**0.5, -2, 2, 4 / np.pi, 0, 1.5, 200, 50, 25], rel=0.03, abs=1e-6)
    bands = features[10 : 10 + BANDS]
    assert np.nanargmax(bands) == 4 and np.isfinite(bands).sum() == {400: 8, 2000: 10}[rate_hz]


def test_a_large_sensor_is_pooled_by_neighbours():
    events = np.zeros((2, 6, 2, 128, 128), np.int32)
    events[0, 0, 1, 0, 0] = events[1, 0, 1, 3, 3] = 6
    features = frame_features(Frames.from_dense(events), (2, 128, 128))
    assert features.shape == (2, 4096) and np.array_equal(*features) and sorted(features[0])[-3:] == [0, 1, 3]


def test_the_jackknife_of_a_mean_is_the_t_interval():
    values = np.array([0.1, 0.2, 0.4, 0.5])
    margin = jackknife_margin(lambda chosen: values[chosen].mean(), np.arange(4))
    assert margin == pytest.approx(3.1824 * values.std(ddof=1) / 2, rel=1e-4)


def test_the_forest_sees_what_the_encoder_erases(tmp_path):
    """The classes are tones in nanovolts, which a mean over 20 ms cancels. One is rare, and there is one client."""
    for person in range(6):
        (tmp_path / f"data/p{person}").mkdir(parents=True)
        for hertz, rows in ((50, 3200), (100, 800)):
            noise = np.random.default_rng([person, hertz]).normal(0, 0.3, rows)
            tone = 1e-9 * (np.sin(2 * np.pi * hertz * np.arange(rows) / 400) + noise)
            np.savetxt(tmp_path / f"data/p{person}/t{hertz}.csv", tone, header="x", comments="")
    data = {"source": "signals", "path": tmp_path / "data", "files": "{person}/{label}.csv", "rate_hz": 400}
    data |= {"window": "200ms", "dt": "20ms", "encoder": "value", "test_people": ["p3", "p4", "p5"]}
    config = {
        "data": data,
        "model": {"hidden": [8]},
        "federation": {"rounds": 1, "local_epochs": 1, "resolutions": [1]},
    }
    run = api.run(config, tmp_path / "run", export=False, compare=True)
    results = RunFolder(run.path).read_results()
    forest, (entry,) = results.forest, results.entries
    assert (forest.features, forest.measure, forest.macro_f1, results.comparison) == ("signals", "macro_f1", 1, None)
    assert forest_sentence(forest).startswith("A random forest is better than the spiking network")
    forest.networks[0].macro_f1, forest.networks[0].margin = 0.98, 0.03
    assert "within the noise" in forest_sentence(forest)

    labels, answers, weights = zip(*entry.confusion["float"], strict=True)
    assert entry.macro_f1 == pytest.approx(f1_score(labels, answers, sample_weight=weights, average="macro"))
    assert entry.balanced_accuracy == pytest.approx(balanced_accuracy_score(labels, answers, sample_weight=weights))
