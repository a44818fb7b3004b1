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


@pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")
def test_the_puzzle_and_the_scores_change(lab):
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = browser.new_page(viewport={"width": 1400, "height": 1100})
        page.set_default_timeout(90_000)
        page.goto(lab)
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
        browser.close()
