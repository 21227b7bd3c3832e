"""Devices that fail, each a real process with Flower."""

import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from fedta.runs.model_file import load_model
from tests.support.processes import all_gone


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_faulty_devices_are_named_and_left_out(site, fedta, arrays):
    def join(name, dt, **options):
        return site.fedta(
            "join", site.address, "--insecure", "--name", name, "--data", f"{name}.npz", "--dt", dt, **options
        )

    options = "--insecure", "--clients", 2
    server = site.serve("7.toml", *options, "--quorum", 1, "--deadline", "5min")
    good, bad = join("a", "10ms", faults="4=hold,5=hold,7=hold"), join("b", "10ms", faults="2=nan,3=shape,6=hold")
    good.says("Holding round 4")
    late = join("c", "25ms")
    for changes, words in (
        ({"x_train": arrays["x_train"][..., :11], "x_test": arrays["x_test"][..., :11]}, "the shape [11]"),
        ({"y_train": arrays["y_train"] + 1}, "classes that the federation lacks: '3'"),
    ):
        np.savez("odd.npz", **arrays | changes)
        refused = fedta("join", site.address, "--insecure", "--name", "odd", "--data", "odd.npz", "--dt", "10ms")
        assert refused.returncode == 2 and words in refused.stderr and words in server.text
    server.says("c has joined")
    assert "leaves out b, which turned NaN" in server.text and "b, which sent the wrong shape" in server.text
    Path("go-4").touch()
    good.says("Holding round 5")
    late.says("Training round 5")  # its first round is slow, and must not fall under the short deadline
    server.send_signal(signal.SIGINT)
    server.ends(130)

    Path("go-5").touch()
    server = site.serve("7.toml", *options, "--quorum", 2, "--deadline", "10s", "--resume")
    server.says("Round 6 leaves out b, which missed the deadline of 10 s")
    good.says("Holding round 7")
    Path("go-6").touch()
    server.says("b has answered too late, and takes part again")
    server.ends(1, "round 7 is below its quorum")
    model, _, notes = load_model(Path("server/checkpoint.safetensors"))
    assert ["".join(entry["clients"]) for entry in notes["history"]] == ["ab", "a", "a", "ab", "abc", "ac"]
    assert model.rounds == 6 and len(model.statistics) == 1 and model.config.resolutions == [1, 2.5]

    for device in (good, bad, late):
        family = device.family()
        device.send_signal(signal.SIGINT)
        device.ends(130)
        assert all_gone(family, 1)
