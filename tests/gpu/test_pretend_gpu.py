"""The GPU path, tested without a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def test_everything_on_the_pretend_gpu(tmp_path):
    pytest.importorskip("triton")
    command = [sys.executable, "-m", "pytest", "tests/gpu/on_pretend.py", "--tb=short", f"--basetemp={tmp_path}"]
    command += ["--override-ini", "pythonpath=. benchmarks"]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | NO_GPU, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_gpu_check_says_when_there_is_no_gpu(tmp_path):
    command = [sys.executable, ROOT / "benchmarks" / "gpu_check.py"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | NO_GPU, capture_output=True, text=True)
    assert done.returncode == 2 and "no GPU" in done.stderr
    assert not any(tmp_path.iterdir())
