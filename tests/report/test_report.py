"""report.html in a real browser, with no network."""

import json
import os
import shutil

import numpy as np
import pytest

import fedta as api

pytestmark = pytest.mark.usefixtures("pictures")

CLASSES = ["<img src=x onerror=alert(1)>", "$\\frac$ & {{7*7}}", "歩く"]
CLIENT = '</td><script>alert("x")</script>'


@pytest.fixture(scope="module")
def run(arrays, tmp_path_factory):
    folder = tmp_path_factory.mktemp("secret-place")
    np.savez(folder / "frames.npz", classes=CLASSES, **arrays)
    clients = [
        {"name": name, "path": folder / "frames.npz", "dt": dt, "data_dt": "10ms"}
        for name, dt in ((CLIENT, "10ms"), ("b", "20ms"))
    ]
    config = {"model": {"hidden": [24, 16]}, "federation": {"rounds": 3, "local_epochs": 2}, "clients": clients}
    finished = api.run(config, folder / "<b>run")
    (folder / "frames.npz").unlink()
    return finished


def test_the_page_in_a_browser(run, fedta, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    first = (run.path / "report.html").read_text()
    assert fedta("report", run.path).returncode == 0 and (run.path / "report.html").read_text() == first
    assert "secret-place" not in first
    alone, trouble = shutil.copy(run.path / "report.html", tmp_path / "alone.html"), []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_context(offline=True, viewport={"width": 375, "height": 700}).new_page()
        for event in ("dialog", "console", "pageerror", "requestfailed"):
            page.on(event, lambda happening: trouble.append(happening))
        page.goto(alone.as_uri())
        assert not trouble and not page.locator("script").count() and page.title().startswith("<b>run")
        assert page.locator("section").first.inner_text().startswith("Ready. Test accuracy is")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.locator("#learning td").first.inner_text() == CLIENT
        for n, entry in enumerate(run.results["resolutions"]):
            row, matrix = page.locator("#results tr").nth(n + 1).inner_text(), page.locator(".matrix tbody").nth(n)
            assert f"{entry['accuracy']['quantized']:.1%}" in row and "8/8 exact" in row
            cells = np.array([int(text or 0) for text in matrix.locator("td").all_inner_texts()]).reshape(3, 3)
            assert matrix.locator("th").all_inner_texts() == CLASSES and cells.sum(1).tolist() == [20] * 3
            assert cells.trace() / 60 == entry["accuracy"]["quantized"]
        page.get_by_text("config.toml").click()
        assert "hidden = [24, 16]" in page.locator("pre").inner_text()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model.neuron": "delta-ssm"}, "there is no netx file"),
        ({"privacy.epsilon": 50, "privacy.repeatable": True, "federation.resolutions": [2]}, "NOT private"),
    ],
)
@pytest.mark.usefixtures("any_noise")
def test_a_run_that_lacks_parts_has_a_report(small_config, tmp_path, settings, words):
    run = api.run(small_config, tmp_path, settings=settings | {"federation.rounds": 1}, export=False)
    assert words in run.report().read_text()


def test_a_masked_servers_report_plots_the_mean_loss(run, tmp_path):
    results, folder = run.results, shutil.copytree(run.path, tmp_path / "served")
    for record in results["rounds"]:
        record |= {"clients": {name: {} for name in record["clients"]}, "validation": {"1+2": 0.5}}
    for client in results["training_cost"]["clients"]:
        client |= {"samples": None, "seconds": None}
    (folder / "results.json").write_text(json.dumps(results | {"role": "server", "secure_aggregation": True}))
    page = api.load(folder).report().read_text()
    assert "The mean of all clients" in page and "r = 1, 2" in page and "the server saw only sums" in page
    assert "Training time" not in page and ">None<" not in page
