"""Runs and sweeps of the compact form, as 0.7.1 stored them under the name `hcv_arr`."""

import json
import shutil

import pytest
from helpers import ROOT

import rpmlib
from rpmlib.training.upgrade import upgrade

STORED = ROOT / "tests" / "stored" / "compact"
(PAUSED,) = STORED.glob("hcv_arr-*")


@pytest.fixture
def paused(tmp_path):
    return shutil.copytree(PAUSED, tmp_path / "runs" / PAUSED.name)


def test_a_paused_run_continues_under_the_new_name(paused):
    before = rpmlib.Run(paused)
    assert (before.model_title, before.metrics["model"]) == ("SteerableARR", "steerable_arr")
    run = rpmlib.train(run_dir=paused)
    assert (run.finished, run.metrics["steps"]) == (True, 4)
    assert isinstance(run.load_model(), rpmlib.SteerableArr)
    assert (paused / "settings.json").read_bytes() == (PAUSED / "settings.json").read_bytes()
    (whole,) = rpmlib.Results.open(STORED / "sweep.json").rows["SteerableARR"]
    assert list(run.log["loss"]) == pytest.approx(list(whole.log["loss"]), rel=1e-3)


def test_the_same_settings_find_it_in_its_old_folder(paused):
    settings = rpmlib.Run(paused).settings
    assert rpmlib.Job(**settings).folder == paused
    assert rpmlib.Job(**settings | {"lr": 0.1}).folder != paused


def test_it_is_never_continued_as_the_papers_model(paused):
    with pytest.raises(ValueError, match="another run, with model 'steerable_arr', not 'hcv_arr'"):
        rpmlib.train(model="hcv_arr", run_dir=paused)


def test_a_users_subclass_continues_and_loads_with_its_new_parent(paused):
    record = json.loads((paused / "settings.json").read_text())
    record |= {"model_base": "hcv_arr", "model_code": {"Mine": "0123456789abcdef"}}
    record["settings"]["model"] = f"{rpmlib.config.IN_MEMORY}Mine"
    (paused / "settings.json").write_text(json.dumps(record))
    old, new = (type("Mine", (parent,), {}) for parent in (rpmlib.HcvArr, rpmlib.SteerableArr))
    assert rpmlib.Job(**rpmlib.Run(paused).settings | {"model": new}).folder != paused
    run = rpmlib.train(model=new, run_dir=paused)
    assert run.finished
    assert isinstance(run.load_model(new), new)
    with pytest.raises(ValueError, match=r"derive Mine from rpmlib\.SteerableArr"):
        run.load_model(old)


def test_a_saved_sweep_keeps_the_papers_name_and_figure_for_the_papers_model(tmp_path):
    results = rpmlib.Results.open(STORED / "sweep.json")
    results.save(tmp_path / "again.json")
    for found in (results, rpmlib.Results.open(tmp_path / "again.json")):
        models = {label: runs[0].settings["model"] for label, runs in found.rows.items()}
        assert models == {"SteerableARR": "steerable_arr", "HCV-ARR, the paper's parts": "hcv_arr"}
        assert found.published == {"HCV-ARR, the paper's parts": "HCV-ARR"}
        for (run,) in found.rows.values():
            assert upgrade(run.record) == run.record
            rpmlib.build_model(run.settings["model"], "smoke", run.settings["options"])


def test_a_table_sets_no_published_figure_beside_it():
    table = repr(rpmlib.paper_table([rpmlib.reference_run("steerable_arr")]))
    assert ("SteerableARR" in table, "HCV-ARR" in table) == (True, False)
