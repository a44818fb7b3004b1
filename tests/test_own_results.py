"""Transfer tables, lists of runs, tables for a paper, arrays for probes, and one's own pictures."""

import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT
from PIL import Image

import rpmlib
from rpmlib import views
from rpmlib.__main__ import main
from rpmlib.data.labels import RULE_FILTERS
from rpmlib.puzzles.checker import binds
from rpmlib.training.evaluation import model_input


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    place = tmp_path_factory.mktemp("runs")
    cases = [{"seed": seed, "lr": lr} for lr in (0.001, 0.03) for seed in (0, 1)]
    return [rpmlib.train(**given, steps=2, run_dir=place / str(i)) for i, given in enumerate(cases)]


@pytest.mark.slow
def test_a_transfer_table_is_of_test_puzzles_and_writes_nothing(runs, capsys, exported):
    files = {path: path.stat().st_mtime_ns for path in runs[0].folder.rglob("*")}
    table = rpmlib.transfer_table(runs[0], f"iraven,{exported}", per_layout=4)
    assert (
        table.iloc[0].drop(["low", "high", "count"]).to_dict()
        == runs[0].accuracy["accuracy"].to_dict()
    )
    assert table["count"].tolist() == [28, 6]
    assert (
        main(
            ["evaluate", str(runs[0].folder), "--dataset", "raven,raven_fair", "--per_layout", "2"]
        )
        == 0
    )
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[-2:]] == [
        "RAVEN",
        "RAVEN-FAIR",
    ]
    assert files == {path: path.stat().st_mtime_ns for path in runs[0].folder.rglob("*")}


def test_runs_are_listed_with_their_state_and_what_sets_them_apart(tmp_path, capsys):
    assert (main(["runs"]), capsys.readouterr().out) == (0, "There are no runs yet.\n")
    done = rpmlib.train(steps=2)
    rpmlib.train(steps=2, lr=0.5, minutes=1e-9)
    shutil.copytree(done.folder, tmp_path / "runs" / "bad", copy_function=shutil.copyfile)
    (tmp_path / "runs" / "bad" / "metrics.json").write_text("{")
    table = rpmlib.list_runs()
    assert table["state"].tolist() == ["finished", "paused", "damaged"]
    assert table["differs in"][:2].tolist() == ["lr=0.003", "lr=0.5"]
    assert table["accuracy"].dropna().tolist() == [done.metrics["test"]["average"]]
    assert main(["runs"]) == 0
    assert "1 of 2" in capsys.readouterr().out


def test_a_paper_table_has_means_spreads_bold_and_daggers(runs, tmp_path):
    table = rpmlib.paper_table(runs, published="MRNet")
    (part,) = table.parts
    methods = ["HCV-ARR, lr=0.001", "HCV-ARR, lr=0.03", "HCV-ARR †", "MRNet †"]
    assert part.cells["method"].tolist() == methods
    by_seed = np.array([run.accuracy["accuracy"]["3x3"] for run in runs]).reshape(2, 2)
    cells = [f"{own.mean():.1f} ± {own.std(ddof=1):.1f}" for own in by_seed]
    assert part.cells["3x3"].tolist() == [*cells, "75.5", "59.2"]
    best = np.flatnonzero(by_seed.mean(1) == by_seed.mean(1).max())
    assert [row for row, column in part.bold if column == "3x3"] == best.tolist()
    for suffix, bold in ((".md", "**"), (".tex", r"\textbf{")):
        assert (
            main(["table", *(str(r.folder) for r in runs), "--export", f"{tmp_path}/t{suffix}"])
            == 0
        )
        assert bold + cells[best[0]].split()[0] in (tmp_path / f"t{suffix}").read_text()
    assert r"HCV-ARR $^\dagger$ & -- & 93.9" in (tmp_path / "t.tex").read_text()
    table.export(tmp_path / "t.csv")
    assert pd.read_csv(tmp_path / "t.csv")["published"].tolist() == [False, False, True, True]


def test_a_sweep_saved_by_0_3_opens_and_can_be_saved_again(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "sweep_format_1", tmp_path / "old")
    old = rpmlib.Results.open(file := folder / "contrast-cpu.json")
    (run,) = old.rows["contrast"]
    assert run.metrics["test"]["average"] == pytest.approx(100 * run.predictions["correct"].mean())
    old.add_to(file)
    shutil.rmtree(run.folder)
    (again,) = rpmlib.Results.open(file).rows["contrast"]
    assert (again.record, again.predictions.equals(run.predictions)) == (run.record, True)
    assert again.log.equals(rpmlib.Run(ROOT / "tests/stored/sweep_format_1" / run.folder.name).log)


@pytest.mark.parametrize("key", ["predictions", "test"])
def test_a_damaged_saved_sweep_is_named(runs, tmp_path, key):
    rpmlib.Results({"a": runs[:1]}).save(file := tmp_path / "a.json")
    content = json.loads(file.read_text())
    (entry,) = content["runs"].values()
    entry[key] = entry[key][:-1]
    file.write_text(json.dumps(content))
    with pytest.raises(ValueError, match=r"a\.json is damaged"):
        rpmlib.Results.open(file).table()


def test_attributes_are_those_of_the_symbols():
    puzzles = rpmlib.generate("raven", 6)
    arrays = puzzles.attributes()
    for n, puzzle in enumerate(puzzles):
        for p, panel in enumerate(puzzle.symbols.panels):
            assert arrays["Number"][n, p].tolist() == [*(len(g.Position) for g in panel), 0][:2]
            for look in ("Type", "Size", "Color"):
                levels = [set(getattr(group, look)) for group in panel]
                expected = [own.pop() if len(own) == 1 else -1 for own in levels]
                assert arrays[look][n, p].tolist() == [*expected, -1][:2]
            first = len(puzzle.symbols.layout.components[0].slots)
            slots = [c * first + slot for c, group in enumerate(panel) for slot in group.Position]
            assert np.flatnonzero(arrays["Position"][n, p]).tolist() == sorted(slots)


def test_a_filter_keeps_the_puzzles_in_which_its_rule_is_at_work():
    puzzles = rpmlib.generate("iraven", 40)
    at_work = [
        {
            phrase
            for c, rules in enumerate(p.rules)
            for rule in rules
            if len(
                p.symbols.layout.components[c].levels[
                    rule.attribute.split("/")[0].replace("Position", "Number")
                ]
            )
            > 1
            and binds(p.symbols, c, rule)
            for phrase in (rule.name, f"{rule.name} on {rule.attribute}")
        }
        for p in puzzles
    ]
    for phrase in RULE_FILTERS:
        assert puzzles.have_rule(phrase).tolist() == [phrase in own for own in at_work], phrase


def test_activations_have_the_puzzles_first(small):
    model = rpmlib.build_model("hcv_arr").eval()
    with torch.no_grad():
        maps = model.stages(model_input(model, small))
    found = rpmlib.activations(model, small, "stages", batch_size=7)
    for ours, theirs in zip(found, maps, strict=True):
        np.testing.assert_allclose(ours, theirs.unflatten(0, (30, 16)), atol=1e-4)
    scores = rpmlib.activations(model, small[3], "score")
    np.testing.assert_allclose(scores[..., 0], rpmlib.score(model, small[3]))
    with pytest.raises(ValueError, match=r"did you mean stages\.0\.transformer"):
        rpmlib.activations(model, small, "stages.0.transfomer")


def as_transparent(panel):
    return np.dstack([0 * panel] * 3 + [255 - panel])


@pytest.mark.parametrize(
    "form",
    [
        lambda panel: panel,
        lambda panel: panel / 255,
        lambda panel: torch.tensor(panel).float(),
        lambda panel: np.dstack([panel] * 3),
        lambda panel: 257 * panel.astype(np.uint16),
        lambda panel: panel.repeat(3, 0).repeat(3, 1),
        lambda panel: panel[4:-4],
        lambda panel: Image.fromarray(panel).convert("P"),
        as_transparent,
    ],
)
def test_pictures_in_any_form_give_the_same_puzzle(small, form):
    puzzle = rpmlib.from_pictures(map(form, small[0].images), small[0].target)
    assert np.array_equal(puzzle.images, small[0].images)


def test_a_folder_of_pictures_is_shown_and_scored(small, tmp_path):
    for i, panel in enumerate(small[15].images):
        cv2.imencode(".png", as_transparent(panel))[1].tofile(tmp_path / f"pänel {i + 1}.PNG")
    (tmp_path / "._pänel 1.PNG").write_text("macOS leaves these")
    puzzle, model = rpmlib.from_pictures(tmp_path), rpmlib.build_model("vitcn")
    assert np.array_equal(rpmlib.score(model, puzzle), rpmlib.score(model, small[15]))
    inspector = views.Inspector(puzzle, {"mine": model})
    inspector.answers[0].click()
    assert "answer is not known" in inspector.message.value
    with pytest.raises(ValueError, match="no known answer"):
        rpmlib.evaluate(model, puzzle)
    (tmp_path / "pänel 3.PNG").write_text("no picture")
    with pytest.raises(ValueError, match=r"pänel 3\.PNG is damaged"):
        rpmlib.from_pictures(tmp_path)
    with pytest.raises(ValueError, match="there are 15 pictures"):
        rpmlib.from_pictures(small[0].images[1:])
