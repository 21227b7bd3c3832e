"""Compiling on a spare core."""

import sys

import psutil
import pytest
import torch

import fedta
from fedta.kernels.fused_layer import scans
from fedta.kernels.linear import products, rows
from fedta.kernels.rearrange import cpu as rearrange
from fedta.stages import compile_ahead


def test_it_compiles_the_signatures_that_training_uses(small_config, tmp_path):
    fedta.run(small_config, tmp_path / "run", settings={"model.hidden": [8, 8]}, device="cpu", export=False)
    kernels = rearrange._rearrange, rows.from_dense, products._scatter, scans.fire_backward
    used = [kernel.signatures for kernel in kernels]
    compile_ahead.compile_late_kernels()
    assert all(used) and [kernel.signatures for kernel in kernels] == used


@pytest.mark.parametrize(("cached", "threads", "processes"), [(False, 2, 1), (True, 2, 0), (False, 1, 0)])
def test_a_process_starts_only_where_it_helps_and_ends_with_the_block(
    tmp_path, monkeypatch, cached, threads, processes
):
    (tmp_path / ("scans.fire-1.nbi" if cached else "other")).touch()
    monkeypatch.setattr(compile_ahead, "Path", lambda _: tmp_path)
    monkeypatch.setattr(compile_ahead, "thread_count", lambda: threads)
    before = set(psutil.Process().children())
    with compile_ahead.compiling_ahead(torch.device("cpu")):
        started = set(psutil.Process().children()) - before
    assert len(started) == processes and not any(process.is_running() for process in started)


def test_a_process_that_cannot_start_stops_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(compile_ahead, "_anything_cached", lambda: False)
    monkeypatch.setattr(compile_ahead, "thread_count", lambda: 2)
    monkeypatch.setattr(sys, "path", [*sys.path, tmp_path])  # as scripts do, although it is no text
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    with pytest.raises(OSError, match="the block's own"), compile_ahead.compiling_ahead(torch.device("cpu")):
        raise OSError("the block's own")
