"""The wheel and the source archive hold all that an installed fedta needs."""

import re
from pathlib import Path
from zipfile import ZipFile

import pytest

from fedta.support.version import VERSION

ROOT = Path(__file__).parents[1]
PACKAGES = ("fedta", "hardware/fedta_hardware", "export/fedta_export", "sim/fedta_sim")


def package_files():
    """Return each file of the packages by its name in a wheel: modules, templates, C headers, presets and so on."""
    return {
        path.relative_to((ROOT / package).parent).as_posix(): path
        for package in PACKAGES
        for path in (ROOT / package).rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def test_the_wheel_holds_the_packages_and_nothing_else(tmp_path):
    builder = pytest.importorskip("hatchling.builders.wheel").WheelBuilder(str(ROOT))
    (path,) = builder.build(directory=str(tmp_path), versions=["standard"])
    about = f"fedta-{VERSION}.dist-info/"
    with ZipFile(path) as wheel:
        assert {name for name in wheel.namelist() if not name.startswith(about)} == package_files().keys()
        assert "fedta = fedta.cli:main" in wheel.read(about + "entry_points.txt").decode()
        assert about + "licenses/LICENSE" in wheel.namelist()
    assert path.endswith("-py3-none-any.whl")


def test_the_source_archive_can_build_that_wheel():
    builder = pytest.importorskip("hatchling.builders.sdist").SdistBuilder(str(ROOT))
    included = {Path(file.path) for file in builder.recurse_included_files()}
    assert included >= {
        *package_files().values(),
        *(ROOT / name for name in ("pyproject.toml", "README.md", "LICENSE")),
    }


def test_the_changelog_and_the_docs_name_this_version():
    release = VERSION.partition(".dev")[0]
    assert re.search(r"(?m)^## ([\d.]+)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"))[1] == release
    assert set(re.findall(r"fedta-(\d+\.\d+\.\d+)", (ROOT / "docs/install.md").read_text(encoding="utf-8"))) == {
        release
    }
