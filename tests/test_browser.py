"""Drive the inspector in JupyterLab, in a real browser."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time

import nbformat
import pytest
from helpers import ROOT, wait_until
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.slow
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
CELL = """
import rpmlib
from rpmlib import views
views.Inspector(runs=[rpmlib.reference_run("hcv_arr")])
"""


@pytest.fixture
def lab(tmp_path):
    """Start JupyterLab on a free loopback port, and return the address of a notebook."""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])
    # With the inspector's saved outputs, as a fresh clone has them.
    shipped = nbformat.read(ROOT / "notebooks" / "00_explore.ipynb", 4).cells
    (notebook.cells[0].outputs,) = (c.outputs for c in shipped if "views.Inspector(" in c.source)
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "try.ipynb")
    token = secrets.token_hex()
    folders = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")
    environment = (
        os.environ | {name: str(tmp_path / name) for name in folders} | {"JUPYTER_TOKEN": token}
    )
    offline = [
        "--LabApp.news_url=",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        *offline,
    ]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        try:
            deadline = time.monotonic() + 90
            while not list(tmp_path.glob("*/jpserver-*.html")):  # written after the json
                assert server.poll() is None, "JupyterLab stopped"
                assert time.monotonic() < deadline, "JupyterLab did not start"
                time.sleep(0.2)
            url = json.loads(next(tmp_path.glob("*/jpserver-*.json")).read_text())["url"]
            yield f"{url}lab/tree/try.ipynb?token={token}"
        finally:
            server.terminate()


def assert_only_the_still_picture_shows(page):
    picture = page.locator(".rpm-still img")
    expect(picture).to_be_visible()
    assert picture.evaluate("image => image.naturalWidth") > 1000
    assert page.locator(".jp-OutputArea").inner_text().strip() == (
        "This is a still picture of the inspector. Run this cell to use its controls."
    )


@pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")
def test_the_inspector_unrun_live_and_reopened(lab, tmp_path):
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = browser.new_page(viewport={"width": 1400, "height": 1100})
        page.set_default_timeout(90_000)
        page.goto(lab)
        assert_only_the_still_picture_shows(page)
        # Until the kernel has connected, Run All does nothing.
        page.locator("#jp-main-statusbar").get_by_text("| Idle").wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator(
            '.lm-Menu [data-command="runmenu:run-all"], '
            '.lm-Menu [data-command="notebook:run-all-cells"]'
        ).click()

        inspector = page.locator(".rpm-inspector")
        image, message = inspector.locator("img"), inspector.locator(".widget-html-content").last
        expect(message).to_contain_text("picks")
        expect(page.locator(".rpm-still")).to_be_hidden()
        first_source, first_scores, first_picture = (
            image.get_attribute("src"),
            message.text_content(),
            image.screenshot(),
        )

        inspector.get_by_label("Layout", exact=True).select_option(label="3x3")
        expect(inspector).to_contain_text("of 40")
        inspector.get_by_role("button", name="Next").click()
        expect(inspector.get_by_label("Go to")).to_have_value("2")
        expect(image).not_to_have_attribute("src", first_source)
        expect(message).not_to_have_text(first_scores)
        expect(message).to_contain_text("picks")
        assert image.screenshot() != first_picture

        inspector.get_by_role("button", name="3", exact=True).click()
        expect(message).to_contain_text("The answer is")

        before = (tmp_path / "try.ipynb").read_text()
        page.locator('.jp-NotebookPanel-toolbar [data-command="docmanager:save"]').click()
        wait_until(lambda: (tmp_path / "try.ipynb").read_text() != before)
        page.get_by_role("menuitem", name="Kernel", exact=True).click()
        page.locator('.lm-Menu [data-command="kernelmenu:shutdown"]').click()
        page.locator("#jp-main-statusbar").get_by_text("No Kernel").wait_for()
        page.reload()
        page.locator(".jp-OutputArea").get_by_text("model not found").wait_for(state="attached")
        assert_only_the_still_picture_shows(page)
        browser.close()
