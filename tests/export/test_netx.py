from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from fedta.encoders.delta import DeltaEncoder
from fedta_export import read_netx, write_netx
from fedta_export.atomic import replacing
from fedta_hardware import Cuba, Encoding, InputError, Layer
from fedta_hardware.read_options import ReadOptions
from fedta_sim import Simulator
from tests.support.networks import KINDS, network_of, random_case


@pytest.fixture
def written(tmp_path):
    network, _ = random_case(0, "synaptic")
    encoding = Encoding((network.inputs,), 25_000_000, 10_000_000, 16, 700_000_000)
    network = replace(network, encoding=encoding, classes=("fünf", "<b>", "a, b"))
    write_netx(network, tmp_path / "a.net")
    return network, tmp_path / "a.net"


def test_round_trip(written):
    network, path = written
    read = read_netx(path)
    assert (read.encoding, read.classes) == (network.encoding, network.classes)
    for ours, theirs in zip(network.layers, read.layers, strict=True):
        assert ours.neuron == theirs.neuron
        for field in ("weight", "bias", "delay"):
            np.testing.assert_array_equal(getattr(ours, field), getattr(theirs, field))


def test_attributes_are_plain(written):
    with h5py.File(written[1]) as file:
        assert file.attrs["fedta_format"] == 3
        assert (file.attrs["dt_seconds"], file.attrs["source_dt_seconds"]) == (0.025, 0.01)
        assert file.attrs["input_message_bits"] == 16
        assert list(file.attrs["classes"]) == ["fünf", "<b>", "a, b"]
        assert file["layer/0/neuron/vThMant"].dtype == np.int32


@pytest.mark.parametrize("weight", [[0, 0], [-64, 0], [256, 2]])
def test_weights_that_netx_would_change_are_refused(tmp_path, weight):
    layer = Layer(np.array([weight], np.int32), np.zeros(1, np.int32), Cuba(4096, 0, 1))
    with pytest.raises(InputError, match="weight"):
        write_netx(network_of([layer]), tmp_path / "a.net")
    assert not list(tmp_path.iterdir())


def test_a_cut_file_is_named(written):
    path = written[1]
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"a\.net is damaged"):
        read_netx(path)


def test_a_newer_format_is_refused(written):
    with h5py.File(written[1], "r+") as file:
        file.attrs["fedta_format"] = 4
    with pytest.raises(InputError, match="Upgrade"):
        read_netx(written[1])


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="full"), replacing(tmp_path / "a") as temporary:
        temporary.write_text("ne")
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


ODD = st.sampled_from(
    [
        None,
        -1,
        0,
        2**40,
        2.5,
        np.nan,
        np.inf,
        "text",
        b"\xff",
        [],
        [0],
        [[1, 2]],
        np.zeros((2, 3, 1, 1)),
        h5py.Empty("f"),
    ]
)


@settings(max_examples=300, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(KINDS), st.data())
def test_a_changed_entry_is_refused_by_the_files_name_or_changes_nothing_else(tmp_path, kind, data):
    network, frames = random_case(0, kind)
    delta, path = DeltaEncoder(("a",), (0.5,)).stored(), tmp_path / "a.net"
    options = ReadOptions(2, True, "t", ("t", "x"), "ms", 50.0)
    write_netx(replace(network, encoding=replace(network.encoding, options=options, encoder=delta)), path)
    with h5py.File(path, "r+") as file:
        names = []
        file.visit(names.append)
        place, name = data.draw(st.sampled_from([*((file, n) for n in names), *((file.attrs, n) for n in file.attrs)]))
        del place[name]
        if (value := data.draw(ODD)) is not None:
            place[name] = value
    try:
        read = read_netx(path)
    except InputError as error:
        assert str(error).startswith(str(path))
        return
    changed = [ours for ours, theirs in zip(network.layers, read.layers, strict=False) if not same_layer(ours, theirs)]
    assert len(changed) <= name.startswith("layer/")
    found = Simulator(read).run(frames).outputs(read)
    if not changed and len(read.layers) == len(network.layers) and name != "input_message_bits":  # 0 bits are valid
        np.testing.assert_array_equal(found, Simulator(network).run(frames).outputs(network))


def same_layer(ours, theirs):
    arrays = "weight", "bias", "delay", "recurrent"
    same_arrays = all(np.array_equal(getattr(ours, name), getattr(theirs, name)) for name in arrays)
    return same_arrays and (ours.neuron, ours.geometry) == (theirs.neuron, theirs.geometry)
