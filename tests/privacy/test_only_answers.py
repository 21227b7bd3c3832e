"""A private run's folder and output follow from its noised answers and from what is public, and from nothing else."""

import re
import shutil

import pytest
import tomlkit

from fedta.privacy.mechanism import Respondent
from tests.support.logs import CONTINUOUS, write_log, write_people

TIMES = re.compile(rb'[\d.]+ s\b|seconds": [\d.e-]+')


def spoil(root):
    """Give the private recordings other sizes, a sentinel and missing values, and leave one class without a sample."""
    for person in ("p1", "p2"):
        path = write_log(root / person / "0.csv", seconds=3, seed=7)
        rows = [row.split(",") for row in path.read_text().replace("stand", "sit").splitlines()]
        rows[5][0], rows[9][1] = "-9999", ""
        path.write_text("".join(",".join(row) + "\n" for row in rows))


@pytest.fixture
def config(tmp_path):
    write_people(tmp_path / "data", 3, files=1)
    data = CONTINUOUS | {"path": "data", "test_people": ["p3"]}
    table = {"data": data, "federation": {"resolutions": [1], "rounds": 1}, "privacy": {"epsilon": 100}}
    (tmp_path / "run.toml").write_text(tomlkit.dumps(table))
    return tmp_path / "run.toml"


def test_other_private_data_with_the_same_answers_give_the_same_run(config, fedta, pictures, tmp_path, monkeypatch):
    honest, answers, folder = Respondent.answer, {}, tmp_path / "run"

    def first_answer(respondent, *question):
        answer = honest(respondent, *question)
        return answers.setdefault(len(respondent.ledger.entries), answer)

    def published():
        done = fedta("run", config, "--out", folder)
        assert done.returncode == 0
        found = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        shutil.rmtree(folder)
        found |= {"stdout": done.stdout.encode(), "stderr": done.stderr.encode()}
        return {name: TIMES.sub(b"", content) for name, content in found.items()}

    monkeypatch.setattr(Respondent, "answer", first_answer)
    monkeypatch.setattr("fedta.privacy.readout.algorithm.STEPS", 2)
    first = published()
    spoil(tmp_path / "data")
    assert published() == first


def test_only_a_check_tells_of_faults_in_private_recordings(config, fedta, tmp_path):
    spoil(tmp_path / "data")
    warnings = fedta("check", config).stderr
    assert "lack some values" in warnings and "test samples but no training samples: stand" in warnings
