"""Networks from lava-dl: recurrent layers, sigma-delta neurons, input neurons, and outputs that are no classes."""

import json
from dataclasses import replace

import h5py
import numpy as np
import pytest

from fedta_export import read_netx
from fedta_hardware import InputError
from fedta_sim import Frames, Simulator, score
from fedta_sim.lava import runner
from tests.support.networks import our_trace, run_in_pieces
from tests.support.other_networks import RECIPES, other_job

CUBA = {"type": b"CUBA", "iDecay": 4096, "vDecay": 0, "vThMant": 10}
SDNN = {"type": b"SDNN", "vThMant": 1}
SIGMA = SDNN | {"sigma_output": True}


def write_file(path, *layers):
    """Write layers as SLAYER does, from a dictionary of datasets for each."""
    with h5py.File(path, "w") as file:
        for index, layer in enumerate(layers):
            shape = {"type": b"dense", "shape": [len(layer.get("weight", []))]}
            for name, value in (shape | layer).items():
                for key, each in value.items() if isinstance(value, dict) else [("", value)]:
                    file[f"layer/{index}/{name}/{key}".rstrip("/")] = each
    return path


@pytest.fixture(scope="module")
def in_lava(lava, tmp_path_factory):
    jobs = [other_job(0, kind, tmp_path_factory.mktemp(kind)) for kind in RECIPES]
    return dict(zip(RECIPES, zip(jobs, runner.run_jobs(jobs), strict=True), strict=True))


@pytest.mark.parametrize("kind", RECIPES)
def test_message_for_message(in_lava, kind):
    job, theirs = in_lava[kind]
    assert not len(our_trace(job).mismatches(theirs))
    layers = list(job.network.layers)
    layers[1] = replace(layers[1], weight=layers[1].weight - 16)
    assert len(our_trace(replace(job, network=replace(job.network, layers=tuple(layers)))).mismatches(theirs))


def test_recurrent_spikes_cross_pieces_and_outlast_a_reset(in_lava):
    for job, theirs in (in_lava["recurrent"], in_lava["recurrent-misread"]):
        ours, _ = run_in_pieces(Simulator(job.network), job.frames, np.random.default_rng(0), longest=4)
        assert not len(ours.mismatches(theirs))
    job, theirs = in_lava["recurrent-streamed"]
    assert len(Simulator(job.network).run(job.frames).mismatches(theirs))
    assert score.predict_back_to_back(job.network, job.frames).tolist() == theirs.predictions(job.network).tolist()


@pytest.mark.parametrize("name", ["tiny", "pilotnet_snn", "pilotnet_sdnn"])
def test_lava_dls_own_files_are_read(real_data, name):
    network = read_netx(real_data("lava-dl-nets.tar.xz") / f"lava-dl-nets/{name}.net")
    assert network.latencies[:2] == [0, 1] and network.resets == (name != "pilotnet_sdnn")
    assert len(network.classes) == (36 if name == "tiny" else 1)


def test_a_real_file_through_the_command(lava, real_data, fedta, tmp_path):
    np.save(data := tmp_path / "images.npy", np.random.default_rng(0).uniform(-1, 1, (12, 3, 16, 16)))
    file, out = real_data("lava-dl-nets.tar.xz") / "lava-dl-nets/tiny.net", tmp_path / "out.npy"
    done = fedta("simulate", file, "--data", data, "--input-scale=64", "--backend=lava", "--json", "--output", out)
    assert json.loads(done.stdout)["mismatches"] == 0 and np.load(out).shape == (12, 36, 1, 1) and np.load(out).any()


def save_table(path, values):
    np.savetxt(path, values, delimiter=",", header="speed,angle", comments="")


def save_timed_table(path, values):
    np.savetxt(path, np.c_[np.arange(len(values)), values], delimiter=",", header="t_ms,speed,angle", comments="")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("x.npy", np.save),
        ("x.npy", lambda path, values: np.save(path, values[None].astype(np.float32))),
        ("x.npz", lambda path, values: np.savez(path, x_test=values[None], y_test=[0.37])),
        ("x.csv", save_table),
        ("x.csv", save_timed_table),
    ],
)
def test_a_delta_encoder_and_a_sum_give_a_linear_map(fedta, tmp_path, name, save):
    encoder = {"type": b"input", "shape": [2], "neuron": SDNN}
    file = write_file(tmp_path / "a.net", encoder, {"weight": [[6, -4]], "neuron": SIGMA})
    values = np.random.default_rng(0).integers(-200, 200, (20, 2)) / 4
    save(tmp_path / name, values)
    options = file, "--data", tmp_path / name, "--dt=1ms"
    for out, exponent in (("out.npy", 6), ("out.csv", 0)):
        done = fedta("simulate", *options, "--input-scale=4", f"--spike-exp={exponent}", "--output", tmp_path / out)
        assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
    wanted = 4 * values @ [6, -4]
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), 64 * wanted[:, None])
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1)[:, 2], wanted)
    assert fedta("simulate", *options, "--input-scale=4").stdout == f"{64 * wanted[-1]:.0f}\n"
    assert fedta("simulate", *options).returncode == 2

    report = json.loads(fedta("energy", *options, "--input-scale=4", "--json").stdout)
    encoding, summing = report["resolutions"][0]["counts"]["simulated"]
    changes = np.count_nonzero(np.diff(values, axis=0, prepend=0))
    assert (encoding["synaptic_operations"], encoding["spikes"], report["input"]) == (0, changes, "graded")
    assert summing["synaptic_operations"] == summing["multiplications"] == changes
    assert report["resolutions"][0]["energy"]["simulated_loihi"] > 0


def test_recurrent_synapses_are_counted_and_stored(fedta, tmp_path):
    layer = {"type": b"dense_rec", "weight": [[12] * 5, [0] * 5], "weight_rec": [[0, 0], [12, 0]], "neuron": CUBA}
    np.save(tmp_path / "x.npy", np.eye(5, dtype=int)[[0, 1, 2]])
    options = write_file(tmp_path / "a.net", layer), "--data", tmp_path / "x.npy"
    result = json.loads(fedta("simulate", *options, "--json", "--output", tmp_path / "out.npy").stdout)
    assert np.load(tmp_path / "out.npy").tolist() == [[1, 0], [1, 1], [1, 1]]
    assert result["counts"]["simulated"][0]["synaptic_operations"] == 3 + 3
    assert result["counts"]["simulated"][0]["dense_macs"] == 3 * 2 * 7 and result["fit"]["synapse_bytes"] == 4


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"weight_rec": [[2, 2], [2, 2]]}, "ignores weight_rec"),
        ({"type": b"dense_rec", "weight_rec": [[2, 2], [2, 2]], "delay": [1, 2]}, "multiplies them by 32"),
        ({"type": b"dense_rec", "weight_rec": [[-128, 0], [0, -128]]}, "-128 into -127"),
        ({"neuron": SDNN | {"activation": b"sigmoid"}}, "applies ReLU"),
    ],
)
def test_what_netx_misreads_is_followed_with_a_warning(tmp_path, caplog, change, words):
    read_netx(write_file(tmp_path / "a.net", {"weight": [[4, -2], [2, 2]], "neuron": CUBA} | change))
    assert words in caplog.text


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"weight": {"real": [[2]], "imag": [[2]]}, "neuron": {"type": b"RF_PHASE"}}, "resonate-and-fire"),
        ({"neuron": {"type": b"ALIF"}}, "ALIF"),
        ({"neuron": CUBA | {"messageBits": 8}}, "messageBits"),
        ({"neuron": SIGMA, "bias": [1]}, "sigma_output and a bias"),
        ({"type": b"dense_rec", "weight_rec": [[2]], "delay": [[1, 1]]}, "recurrent layer with delays"),
        ({"type": b"dense_rec", "weight_rec": [[2]], "neuron": SDNN}, "recurrent layer of SDNN"),
        ({"type": b"dense_rec", "weight": [[201, -3]], "weight_rec": [[5]]}, "odd weights"),
        ({"type": b"convT"}, "convT"),
    ],
)
def test_anything_else_is_refused_by_name(tmp_path, change, words):
    with pytest.raises(InputError, match=words):
        read_netx(write_file(tmp_path / "a.net", {"weight": [[4, -2]], "neuron": CUBA} | change))


@pytest.mark.parametrize("readout", [{}, {"neuron": CUBA | {"vThMant": (1 << 18) - 1}}])
def test_slayers_readouts_raise_no_false_alarm(fedta, tmp_path, readout):
    (tmp_path / "x.csv").write_text("t_ms,x\n0,0\n1,1\n2,1\n")
    file = write_file(tmp_path / "a.net", {"weight": [[2, 2, 2], [2, 4, -2]]} | readout)
    done = fedta("simulate", file, "--data", tmp_path / "x.csv", "--dt=1ms")
    assert done.stdout == "1\n" and "leaks" not in done.stderr and "fit" not in done.stderr


@pytest.mark.parametrize(
    ("first", "options", "channel"),
    [
        ([{"type": b"input", "shape": [2, 3, 4], "neuron": CUBA | {"vThMant": 0}}, {"type": b"flatten"}], [], 17),
        ([], ["--shape=2,4,3"], 16),
        ([], [], None),
    ],
)
def test_the_network_gives_the_sensors_size(fedta, tmp_path, first, options, channel):
    (tmp_path / "x.csv").write_text("t_ms,x,y,p\n0,1,1,1\n1,1,1,1\n2,0,0,0\n")
    file = write_file(tmp_path / "a.net", *first, {"weight": 2 * np.eye(24), "neuron": CUBA | {"vThMant": 131071}})
    done = fedta("simulate", file, "--data", tmp_path / "x.csv", "--dt=1ms", *options)
    assert done.stdout == f"{channel}\n" if channel else (done.returncode == 2 and "--shape" in done.stderr)


def test_a_sigma_delta_state_that_leaves_its_bits_is_a_misfit(tmp_path):
    network = read_netx(write_file(tmp_path / "a.net", {"weight": [[254, -2]], "neuron": SDNN}))
    seen = score.score(network, Frames.from_dense(np.full((1, 4, 2), 10_000))).overflows[0]
    assert [name for name, _ in network.layers[0].neuron.describe_overflows(seen)] == ["message", "state"]
