"""A result belongs to the code that made it."""

import hashlib
import json
import re
import shutil

import pytest
import torch
from helpers import ROOT, python, weights

import rpmlib
from rpmlib.__main__ import main
from rpmlib.experiments import launcher
from rpmlib.models import source
from rpmlib.models.registry import MODELS, model_code
from rpmlib.training.probe import probe_scores, same_scores

NET = """
from torch import nn
{imports}

class Net(nn.Module):
    image_size = 8

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(16 * 64, 8)

    def forward(self, panels):
        {inner}
        return {scale} * self.layer(1 - panels.flatten(1))
"""


def write_model(folder, helper="SCALE = 1", imports="import helper", inner="", scale=None):
    folder.mkdir(exist_ok=True)
    (folder / "helper.py").write_text(helper)
    text = NET.format(imports=imports, inner=inner, scale=scale or "helper.SCALE")
    (folder / "net.py").write_text(text)
    return f"{folder}/net.py:Net"


def as_before_0_4(run):
    """Take away what earlier versions did not write."""
    record = {key: value for key, value in run.record.items() if key != "model_code"}
    (run.folder / "settings.json").write_text(json.dumps(record))
    (run.folder / "probe.json").unlink(missing_ok=True)
    shutil.rmtree(run.folder / "source")


@pytest.mark.parametrize(
    "style",
    [
        {},
        {"imports": "", "inner": "import helper"},
        {"imports": "from . import helper"},
        {"imports": "from parts.deep import SCALE", "scale": "SCALE"},
        {"imports": "import parts.deep", "scale": "parts.deep.SCALE"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_an_edited_helper_makes_a_new_run(tmp_path, style):
    model = write_model(tmp_path, **style)
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "deep.py").write_text("from helper import SCALE")
    first = rpmlib.train(model=model)
    (tmp_path / "helper.py").write_text('"""About it."""\nSCALE = (1)  # the same code')
    assert rpmlib.train(model=model).folder == first.folder
    (tmp_path / "helper.py").write_text("SCALE = 2")
    assert weights(rpmlib.train(model=model)) != weights(first)
    assert (first.folder / "source" / "helper.py").read_text() == "SCALE = 1"


def test_a_helper_elsewhere_on_the_path_counts(tmp_path, monkeypatch):
    model = write_model(tmp_path / "a", imports="import far as helper")
    (tmp_path / "far.py").write_text("SCALE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    assert set(model_code(model).sources) == {"net", "far"}


def test_two_models_keep_their_own_helpers_of_one_name(tmp_path):
    late = {"imports": "", "inner": "import helper"}
    names = [write_model(tmp_path / f"m{n}", f"SCALE = {n}", **late) for n in (1, 3)]
    one, three = map(rpmlib.build_model, names)
    three.load_state_dict(one.state_dict())
    panels = torch.rand(2, 16, 8, 8)
    torch.testing.assert_close(three(panels), 3 * one(panels))


def test_a_job_runs_and_records_the_code_that_it_was_made_with(tmp_path):
    model = write_model(tmp_path, imports="", inner="import helper")
    straight, job = rpmlib.train(model=model, run_dir=tmp_path / "a"), rpmlib.Job(model=model)
    write_model(tmp_path, "SCALE = 2")
    run = job.run()
    assert (weights(run), run.record) == (weights(straight), straight.record)
    with pytest.raises(ValueError, match="edited after this job was made"):
        job.arguments()


@pytest.mark.parametrize("stored_by", ["this version", "0.3.0"])
def test_weights_load_after_a_harmless_edit_and_not_after_another(tmp_path, stored_by):
    model = write_model(tmp_path)
    run = rpmlib.train(model=model)
    if stored_by == "0.3.0":
        as_before_0_4(run)
    write_model(tmp_path, inner="# a comment")
    rpmlib.load_model(run.folder, model)
    write_model(tmp_path, "SCALE = 3 - 2")
    rpmlib.load_model(run.folder, model)
    write_model(tmp_path, "SCALE = -1")
    with pytest.raises(ValueError, match=r"helper\.py.* has changed since"):
        rpmlib.load_model(run.folder, model)


def test_an_own_models_paused_run_of_0_3_continues(tmp_path):
    model = write_model(tmp_path)
    paused = rpmlib.train(model=model, minutes=1e-9)
    bytes_hash = hashlib.sha256((tmp_path / "net.py").read_bytes()).hexdigest()[:16]
    assert paused.record["model_source"] == bytes_hash
    as_before_0_4(paused)
    assert rpmlib.train(model=model).folder == paused.folder
    assert paused.finished


def test_a_sweep_does_not_show_runs_of_code_that_was_edited_meanwhile(tmp_path, monkeypatch):
    def edit_then_train(tasks, *_):
        write_model(tmp_path, "SCALE = 2")
        assert [main(task.arguments) for task in tasks] == [0]
        return {}

    (tmp_path / "mine.yaml").write_text(f"model: {write_model(tmp_path)}")
    monkeypatch.setattr(launcher, "run_here", edit_then_train)
    with pytest.raises(ValueError, match="other model code"):
        rpmlib.Sweep(tmp_path / "mine.yaml").run()


@pytest.mark.slow
def test_an_edited_built_in_model(tmp_path):
    for name in ("rpmlib", "params"):
        shutil.copytree(ROOT / name, tmp_path / name)
    run = rpmlib.train(model="cnn")
    file = tmp_path / "rpmlib" / "models" / "blocks.py"
    file.write_text(file.read_text().replace("(1 - panels_BPSS)", "(2 - panels_BPSS)"))
    script = f"""
import pathlib, pytest, rpmlib
run = rpmlib.train(model="cnn")
assert run.folder.name != {run.folder.name!r}
assert list(run.record["model_code"]) == ["rpmlib.models.blocks"]
run.load_model()
with pytest.raises(ValueError, match="blocks.py has changed since"):
    rpmlib.load_model({str(run.folder)!r})
file = pathlib.Path({str(file)!r})
file.write_text(file.read_text() + "# a comment")
assert rpmlib.train(model="cnn").folder == run.folder
file.write_text(file.read_text() + "\\nEDITED = True")
with pytest.raises(ValueError, match="restart Python"):
    rpmlib.train(model="cnn")
"""
    python("-c", script, cwd=tmp_path)


def test_forward_must_agree_with_the_method_that_is_trained(tmp_path):
    (tmp_path / "net.py").write_text(
        NET.format(imports="", inner="", scale=1)
        + """
    feature_size = 1

    def scores_and_features(self, panels):
        return -self(panels), self(panels)[..., None]
"""
    )
    with pytest.raises(ValueError, match=r"Net\.forward and Net\.scores_and_features"):
        rpmlib.train(model=f"{tmp_path}/net.py:Net", supervision="rules")


def test_the_released_digests_are_current():
    """After a change that keeps every model's behaviour, run `python -m rpmlib.models.source`."""
    assert list(source.unreleased(source.BUILT_IN)) == []


@pytest.mark.parametrize("name", [*MODELS, "grouped_net crops"])
def test_released_models_compute_what_they_did(name):
    """Stored runs rely on this. New behaviour needs an option whose default is the old one."""
    stored = json.loads((ROOT / "tests" / "stored" / "scores.json").read_text())[name]
    torch.manual_seed(0)
    cls = MODELS[name.split()[0]]
    model = cls(cls.Config(**stored["options"]))
    assert same_scores(stored["scores"], probe_scores(model))


def test_digests_are_the_same_in_every_python():
    text = b'def f(x, *, y=0):\n    """Doc."""\n    return f"{x!r:>{y}}", None, False, []'
    assert source.digest(text) == "f4b2271950c3748c"
    others = [re.sub(*edit, text) for edit in ((b"y=0", b"y=0.0"), (b"False", b"0"), (b"!r", b""))]
    assert len({source.digest(other) for other in (text, *others)}) == 4
