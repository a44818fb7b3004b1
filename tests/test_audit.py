"""The audit, on solvers whose faults are planted."""

import numpy as np
import pytest
import torch
from helpers import rewrite

import rpmlib
from rpmlib.data.contexts import with_context
from rpmlib.data.generate import generate_test
from rpmlib.training.audit import ATTRIBUTES, differences, rule_checker, voter
from rpmlib.views import audit as pictures


def test_a_voter_is_flagged():
    audit = rpmlib.Audit(voter, 30)
    table = audit.contexts().pivot(index="dataset", columns="context", values="accuracy")
    assert (table.nunique(axis=1) == 1).all()  # the context changes nothing
    assert table["blank"]["RAVEN"] > 80
    flags = " ".join(audit.flags())
    for words in ("of RAVEN with the context blank", "of RAVEN with the context swapped", "falls"):
        assert words in flags
    assert "of I-RAVEN" not in flags


def test_the_rule_checker_passes():
    audit = rpmlib.Audit(rule_checker, 30)
    assert audit.flags() == []
    table = audit.contexts().set_index("context")["accuracy"]
    assert (table["intact"] == 100).all()
    assert table.drop("intact").max() < 20
    assert audit.calibration_error() < 0.1
    assert audit.mistakes().isna().all(axis=None)
    pictures.plot_errors(audit)


def test_guessing_is_not_flagged_and_overconfidence_shows():
    random = np.random.default_rng(0)
    audit = rpmlib.Audit(lambda puzzles: 1000 * random.random((len(puzzles), 8)), 60)
    assert audit.flags() == []
    assert audit.calibration_error() == pytest.approx(87.5, abs=5)


def test_a_planted_weakness_is_found_by_rule_and_by_attribute():
    def weak(puzzles):
        """Under Arithmetic on Color, prefer a candidate that is wrong in Color alone."""
        scores = rule_checker(puzzles)
        for own, p, has in zip(
            scores, puzzles, puzzles.have_rule("Arithmetic on Color"), strict=True
        ):
            candidates = p.symbols.panels[8:]
            for k, panel in enumerate(candidates):
                if has and differences(candidates[p.target], panel) == [0, 0, 0, 0, 1]:
                    own[k] = 20
        return scores

    audit = rpmlib.Audit(weak, puzzles=rpmlib.generate("iraven", 200, layouts="C"))
    by_rule = audit.by_rule().set_index(["attribute", "rule"])["accuracy"]
    assert by_rule["Color"].to_dict() == {
        "Constant": 100,
        "Progression": 100,
        "Arithmetic": 0,
        "Distribute_Three": 100,
    }
    mistakes = audit.mistakes()
    assert mistakes["the wrong choice"].tolist() == [0, 0, 0, 0, 100]
    assert mistakes["any wrong candidate"].tolist() == pytest.approx([0, 0, *[400 / 7] * 3])


def test_ravens_wrong_candidates_differ_in_one_attribute_or_in_number():
    for puzzle in rpmlib.generate("raven", 10):
        candidates = puzzle.symbols.panels[8:]
        for k, panel in enumerate(candidates):
            found = dict(
                zip(ATTRIBUTES, differences(candidates[puzzle.target], panel), strict=True)
            )
            assert found["Number"] or sum(found.values()) == (k != puzzle.target)


def test_contexts_change_and_candidates_do_not():
    test = generate_test("raven", 3, 5)
    same = rpmlib.generate("raven", 19, 5).select(split="test")
    assert test.fingerprint() == same.fingerprint()
    intact, blank, swapped = (
        with_context(test, x).pixels(80) for x in ("intact", "blank", "swapped")
    )
    assert np.array_equal(intact, test.pixels(80))
    assert all(np.array_equal(x[:, 8:], intact[:, 8:]) for x in (blank, swapped))
    assert (blank[:9, :8] == 255).all()
    assert np.array_equal(swapped[3:6, :8], intact[[5, 3, 4], :8])


@pytest.mark.parametrize("supervision", ["answers", "rules"])
def test_a_blind_run_never_sees_a_context(supervision, small, folder):
    given = {"model": "vitcn", "dataset": folder, "supervision": supervision, "steps": 3}
    first = rpmlib.train(**given, blind=True)
    for file in folder.glob("*/*.npz"):
        image = np.load(file)["image"]
        rewrite(file, image=np.concatenate([255 - image[:8], image[8:]]))
    second = rpmlib.train(**given, blind=True)
    assert second.folder != first.folder
    torch.testing.assert_close(*(run.load_model().state_dict() for run in (first, second)))
    assert first.log["val_loss"].equals(second.log["val_loss"])
    scores = [rpmlib.score(first.load_model(), p) for p in (small, with_context(small, "swapped"))]
    assert np.array_equal(*scores)
    assert "blind" in first.title


def test_a_run_is_tested_on_layouts_that_it_never_saw():
    run = rpmlib.train(model="grouped_net", dataset="raven", layouts="C,U-D", steps=2)
    audit = rpmlib.Audit(run.folder, count=4)
    assert audit.layouts()["trained"].tolist() == [True, False, False, False, True, False, False]
    puzzles, scores = audit.examined
    assert np.array_equal(scores.argmax(1), run.predictions["prediction"])
    assert puzzles.name == "RAVEN"


def test_a_run_on_files_without_annotations_can_be_audited(folder):
    for file in folder.glob("*/*.npz"):
        file.with_suffix(".xml").unlink()
        rewrite(file, without=["meta_matrix"])
    audit = rpmlib.Audit(rpmlib.train(model="vitcn", dataset=folder, steps=2), count=2)
    assert len(audit.examined[0]) == 6
    assert audit.by_rule().empty
    assert list(audit.layouts().query("trained").index) == ["C", "3x3", "O-IG"]
    for plot in (pictures.plot_errors, pictures.plot_layouts, pictures.plot_calibration):
        assert plot(audit).axes


def test_the_bars_show_the_intervals():
    audit = rpmlib.Audit(voter, 5)
    lines = pictures.plot_contexts(audit).axes[0].collections
    drawn = [segment[:, 1] for bars in lines for segment in bars.get_segments()]
    np.testing.assert_allclose(drawn, audit.contexts()[["low", "high"]].to_numpy(float))


def test_bad_scores_are_named():
    with pytest.raises(ValueError, match=r"shape \(14,\), not \(14, 8\)"):
        rpmlib.Audit(lambda puzzles: np.zeros(len(puzzles)), 2).flags()
