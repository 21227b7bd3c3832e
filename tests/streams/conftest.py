import pytest

import fedta
from tests.support.logs import CONTINUOUS, write_people


@pytest.fixture(scope="package")
def run(tmp_path_factory):
    """A run on synthetic postures, exported at 20 and 60 ms, with and without resets."""
    root = write_people(tmp_path_factory.mktemp("streams") / "data")
    table = {
        "data": CONTINUOUS | {"path": root, "hop": "200ms", "test_people": ["p1"], "validation": 0.25},
        "model": {"hidden": [12, 12]},
        "federation": {"resolutions": [1, 3], "rounds": 3, "local_epochs": 4},
    }
    trained = fedta.run(table, root.parent / "run")
    for resolution in (1, 3):
        trained.export(resolution, continuous=True)
    return trained
