"""The README, the changelog and the manual under docs/: their links, and the generated command reference."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").glob("*.md"))
SOURCE_FOLDERS = ["fedta", "hardware", "export", "sim", "examples", "benchmarks"]


def prose(page):
    """Return a page's text without its fenced code, where `#` starts no heading."""
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """Return the anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"(?m)^#+ +(.+)$", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links(page):
    """Yield the file and the anchor of each link or image that points into the repository."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", [README, ROOT / "CHANGELOG.md", *MANUAL], ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    links = relative_links(page)
    assert not [
        (file, anchor) for file, anchor in links if not file.exists() or (anchor and anchor not in anchors(file))
    ]


def test_the_readme_links_to_every_page():
    assert {page.resolve() for page in MANUAL} <= {file for file, _ in relative_links(README)}


def test_the_readme_opens_with_the_example_that_the_estimators_test_runs():
    first_code = re.search(r"(?s)```python\n(.*?)```", README.read_text("utf-8"))[1]
    assert (ROOT / "examples/estimator.py").read_text("utf-8").endswith(first_code)


def test_the_manual_has_at_most_15_pages():
    assert len(MANUAL) <= 15


def test_the_source_names_only_pages_that_exist():
    files = [ROOT / "Makefile", ROOT / "pyproject.toml"]
    for folder in SOURCE_FOLDERS:
        files += [*(ROOT / folder).rglob("*.py"), *(ROOT / folder).rglob("*.toml")]
    named = [(file, page) for file in files for page in re.findall(r"docs/[\w-]+\.md", file.read_text("utf-8"))]
    assert named
    assert not [(file, page) for file, page in named if not (ROOT / page).exists()]


def test_the_command_reference_is_current():
    script = runpy.run_path(ROOT / "docs/write_command_reference.py")
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), (
        "docs/commands.md is out of date. Run `make docs`, or `python docs/write_command_reference.py`."
    )
