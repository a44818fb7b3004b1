"""The notebooks under papermill, as installed, and as committed. nbval runs their defaults."""

import os
import re
import zipfile

import nbformat
import pytest
from helpers import ROOT, python, rewrite
from papermill import execute_notebook

import rpmlib

pytestmark = pytest.mark.slow
NOTEBOOKS = sorted((ROOT / "notebooks").glob("0*.ipynb"))


def papermill(notebook, tmp_path, *arguments, cwd=ROOT, **more):
    """Run a notebook, and return the finished process and all the text that it showed."""
    command = ["-m", "papermill", "--no-request-save-on-cell-execute"]
    done = python(*command, notebook, tmp_path / "out.ipynb", *arguments, cwd=cwd, **more)
    return done, shown_text(tmp_path / "out.ipynb")


def execute(notebook, tmp_path, cwd=ROOT, **parameters):
    """The same through papermill's function, which spares a process. Return the text."""
    out = tmp_path / "out.ipynb"
    execute_notebook(notebook, out, parameters, cwd=cwd, request_save_on_cell_execute=False)
    return shown_text(out)


def part_of(path, tmp_path, without):
    """Copy a notebook, less the cells that match. nbval runs the whole of it, on its defaults."""
    notebook = nbformat.read(path, 4)
    kept = [cell for cell in notebook.cells if not re.search(without, cell.source)]
    assert len(kept) < len(notebook.cells)
    notebook.cells = kept
    nbformat.write(notebook, tmp_path / path.name)
    return tmp_path / path.name


def shown_text(path):
    outputs = [o for cell in nbformat.read(path, 4).cells for o in cell.get("outputs", [])]
    texts = [v for o in outputs for kind, v in o.get("data", {}).items() if kind.startswith("text")]
    return "".join([o.get("text", "") for o in outputs] + texts)


def test_pause_from_the_root_and_continue_from_notebooks(folder, tmp_path):
    given = ["-p", "dataset", folder, "-p", "swap_rows", "false", "-y", "lr: 1e-3"]
    _, text = papermill("notebooks/03_train.ipynb", tmp_path, *given, "-p", "minutes", "1e-9")
    assert "Run the same command again" in text
    done, text = papermill(
        "03_train.ipynb", tmp_path, *given, "--log-output", cwd=ROOT / "notebooks"
    )
    assert "Continuing from step 1 " in text
    assert "12/12 [" in done.stderr  # the progress bar reaches the terminal
    assert "published: HCV-ARR on I-RAVEN" in text
    (run,) = map(rpmlib.Run, (tmp_path / "runs").iterdir())
    assert (run.finished, run.settings["lr"], run.settings["swap_rows"]) == (True, 0.001, False)


def test_an_own_model_trains_on_two_devices_and_is_audited(tmp_path):
    example = (ROOT / "docs/own-model.md").read_text().split("```python\n")[1].split("```")[0]
    (tmp_path / "my model.py").write_text(example)
    model = "my model.py:RowNet"
    text = execute(ROOT / "notebooks/03_train.ipynb", tmp_path, tmp_path, model=model, devices=2)
    assert "2 × cpu" in text
    assert "measured: RowNet on I-RAVEN" in text
    (run,) = (tmp_path / "runs").iterdir()
    part = part_of(ROOT / "notebooks/06_audit.ipynb", tmp_path, "reference_results")
    text = execute(part, tmp_path, tmp_path, run=str(run), model=model, count=3)
    assert "No sign of a shortcut" in text


def test_a_misspelt_parameter_stops_the_notebook(tmp_path):
    done, _ = papermill("notebooks/03_train.ipynb", tmp_path, "-p", "epoch", 1, check=False)
    assert done.returncode == 1
    assert "unknown parameter 'epoch' (did you mean epochs?)" in done.stderr
    assert not (tmp_path / "runs").exists()


def test_exploring_files_without_annotations(folder, tmp_path):
    for file in folder.glob("*/*.npz"):
        file.with_suffix(".xml").unlink()
        rewrite(file, without=["meta_matrix"])
    text = execute(ROOT / "notebooks/00_explore.ipynb", tmp_path, dataset=str(folder))
    assert "I-RAVEN has no XML files" in text


USE_THE_WHEEL = """
from rpmlib.__main__ import main, workspace
print(workspace.BUNDLED)
assert [main(command.split()) for command in ("train", "init mine", "init mine")] == [0, 0, 1]
"""


def test_the_wheel_works_away_from_the_checkout(tmp_path):
    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    environment = {k: v for k, v in os.environ.items() if k != "RPMLIB_RUNS"} | {
        "PYTHONPATH": str(tmp_path / "site")
    }
    away = {"cwd": tmp_path, "env": environment}
    done = python("-c", USE_THE_WHEEL, **away)
    assert f"{tmp_path}/site/rpmlib/workbook\n" in done.stdout
    assert len(list(tmp_path.glob("outputs/runs/*/metrics.json"))) == 1
    assert "overwrite" in done.stderr

    mine = tmp_path / "mine"
    assert [path.name for path in sorted(mine.glob("notebooks/*"))] == [p.name for p in NOTEBOOKS]
    assert rpmlib.load_model(mine / "outputs/reference/vitcn").title == "ViTCN"
    presets = mine / "params/presets/common.yaml"
    presets.write_text(presets.read_text().replace("steps: 12", "steps: 5"))
    part = part_of(mine / "notebooks/03_train.ipynb", tmp_path, "show_|plot_learning")
    papermill(part, tmp_path, "-p", "model", "cnn", cwd=mine, env=environment)
    (run,) = map(rpmlib.Run, mine.glob("outputs/runs/*"))
    assert (run.finished, run.metrics["steps"]) == (True, 5)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git checkout")
def test_an_install_from_a_git_url_trains_and_records_its_commit(tmp_path):
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    python("-m", "pip", "install", *offline, "--target", tmp_path / "site", f"git+{ROOT.as_uri()}")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    python("-m", "rpmlib", "train", "--run_dir", "run", cwd=tmp_path, env=environment)
    commit = python("rev-parse", "HEAD", executable="git", cwd=ROOT).stdout.strip()
    assert rpmlib.Run(tmp_path / "run").metrics["environments"][0]["commit"] == commit


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_notebooks_are_committed_executed_and_small(path):
    code = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert path.stat().st_size < 2_000_000


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_a_notebook_holds_no_error_and_no_saved_widget(path):
    notebook = nbformat.read(path, 4)
    kinds = {o.output_type for cell in notebook.cells for o in cell.get("outputs", [])}
    assert ("error" in kinds, "widgets" in notebook.metadata) == (False, False)
    assert "Inspector(children" not in shown_text(path)


def test_the_training_notebook_shows_the_reference_run():
    average = rpmlib.reference_run("hcv_arr").metrics["test"]["average"]
    assert f"Test accuracy {average:.1f}% on 14,000 puzzles" in shown_text(
        ROOT / "notebooks/03_train.ipynb"
    )


def test_the_ablations_rerun_and_export(tmp_path):
    part = part_of(
        ROOT / "notebooks/04_ablations.ipynb", tmp_path, r'results\["(?!contrast)|untrained'
    )
    text = execute(part, tmp_path, sweeps="contrast", seeds=0, export=str(tmp_path / "tables"))
    assert "0 of 2 runs have finished" in text
    assert "one seed: cannot tell" in text
    assert "smoke preset" in (tmp_path / "tables" / "contrast.tex").read_text()
    assert "reference results" in (tmp_path / "tables" / "table1_layouts.md").read_text()


def test_the_benchmark_trains_and_exports_chosen_rows(tmp_path):
    given = {"only": "CNN", "model": "mrnet", "options": "{contrast: true}", "dataset": "raven"}
    text = execute(ROOT / "notebooks/05_benchmark.ipynb", tmp_path, **given, export=str(tmp_path))
    assert "0 of 2 runs have finished" in text
    assert "| mrnet (yours) |" in (tmp_path / "benchmark_layouts.md").read_text()
