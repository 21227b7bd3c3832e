"""A run in one process that is killed, or runs out of disk."""

import signal
import subprocess
import sys

import pytest

from fedta import InputError
from fedta.config import load_config
from fedta.runs.folder import RunFolder
from fedta.runs.model_file import load_model
from fedta.stages.train import train

KILLED_WHILE_WRITING = """
import os, pathlib, signal
from fedta.cli import main

whole, checkpoints = pathlib.Path.write_bytes, []

def write(path, content):
    checkpoints.extend([path] * ("checkpoint" in path.name))
    whole(path, content[: len(content) // 2] if len(checkpoints) == 2 else content)
    if len(checkpoints) == 2:
        os.kill(os.getpid(), signal.SIGKILL)

pathlib.Path.write_bytes = write
main()
"""


def test_a_kill_in_a_checkpoint_and_a_full_disk_lose_no_round(small_config, tmp_path):
    resource = pytest.importorskip("resource")
    config, folder, whole = load_config(small_config), RunFolder(tmp_path / "run"), RunFolder(tmp_path / "whole")
    train(config, whole, "cpu")
    command = [sys.executable, "-c", KILLED_WHILE_WRITING, "train", small_config, "--out", folder.path]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert load_model(folder.checkpoint_file).model.rounds == 1 and list(folder.path.glob(".unfinished-*"))

    before, limits = folder.checkpoint_file.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) - 1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"checkpoint\.safetensors cannot be written"):
            train(config, folder, "cpu", resume=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert folder.checkpoint_file.read_bytes() == before

    assert len(train(config, folder, "cpu", resume=True).rounds) == 3
    assert folder.model_file.read_bytes() == whole.model_file.read_bytes()
    assert {path.name for path in folder.path.iterdir()} == {path.name for path in whole.path.iterdir()}


def test_two_processes_cannot_train_in_one_folder(small_config, tmp_path):
    with RunFolder(tmp_path).held(), pytest.raises(InputError, match="another process"):
        train(load_config(small_config), RunFolder(tmp_path), "cpu")
