import numpy as np
import pytest

from tests.support.processes import Site

CONFIG = """
[model]
hidden = [24, 16]
[federation]
rounds = {rounds}
local_epochs = 3
[training]
batch_size = 10
"""


@pytest.fixture
def site(tmp_path, arrays, monkeypatch):
    """With a third of the frames in each of a.npz, b.npz and c.npz, and configs that name no data."""
    for index, name in enumerate("abc"):
        np.savez(tmp_path / name, **{key: np.array_split(values, 3)[index] for key, values in arrays.items()})
    for rounds in (3, 7):
        (tmp_path / f"{rounds}.toml").write_text(CONFIG.format(rounds=rounds))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    with Site(tmp_path) as site:
        yield site
