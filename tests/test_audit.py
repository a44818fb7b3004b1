"""The audit, on solvers whose faults are planted."""

import json

import numpy as np
import pytest
import torch
from helpers import assert_same_puzzles, rewrite

import rpmlib
from rpmlib.data.contexts import with_context
from rpmlib.data.generate import generate_test
from rpmlib.experiments.audit import ATTRIBUTES, differences
from rpmlib.training.audit import rule_checker, voter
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
@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.parametrize("verdict", ["flags", "by_rule", "calibration_error", "layouts"])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ([0, 1, 2, np.nan, 4, 5, 6, 7], "RAVEN_8_test.npz scores that are not finite"),
        ([np.inf] + [0] * 7, "not finite"),
        ([-np.inf] * 8, "not finite"),
        ([3] * 8, "constant scores: the same for every candidate"),
        (range(8), "constant scores: the same for every puzzle"),
    ],
)
def test_a_scorer_that_says_nothing_gets_no_verdict(row, cause, verdict):
    audit = rpmlib.Audit(lambda puzzles: np.tile(row, (len(puzzles), 1)), 2)
    with pytest.raises(ValueError, match=cause):
        getattr(audit, verdict)()


def test_a_vote_that_ties_on_fair_candidates_is_still_audited():
    assert np.ptp(voter(generate_test("iraven", 4, 0)), axis=1).max() == 0
    assert "falls" in rpmlib.Audit(voter, 4).flags()[-1]


def test_a_scorer_may_rule_candidates_out():
    audit = rpmlib.Audit(lambda puzzles: np.where(rule_checker(puzzles), 0, -np.inf), 2)
    assert audit.calibration_error() == 0


def test_spreading_the_answers_moves_pixels_symbols_and_targets_together(small, exported):
    generated = small.with_even_targets()
    loaded = rpmlib.load(exported)[::-1].with_even_targets()[::-1].with_even_targets()
    assert_same_puzzles(loaded, generated)
    assert set(np.bincount(generated.column("target"))) == {3, 4}
    for old, new in zip(small, generated, strict=True):
        assert np.array_equal(old.images[:8], new.images[:8])
        assert np.array_equal(old.images[8 + old.target], new.images[8 + new.target])


def test_a_liking_for_the_place_that_holds_the_answers_is_no_skill():
    def first(puzzles):
        return np.eye(8)[0] * (9 + puzzles.column("number")[:, None])

    puzzles = rpmlib.generate("iraven", 400, layouts="C")
    puzzles = puzzles[puzzles.column("target") == 0][:32]
    cheat, honest = (rpmlib.Audit(solver, 2, puzzles=puzzles) for solver in (first, rule_checker))
    assert "from 100% to 12% when the answers" in cheat.flags()[-1]
    assert np.average((by_rule := cheat.by_rule())["accuracy"], weights=by_rule["count"]) == 12.5
    assert cheat.calibration_error() == pytest.approx(87.5, abs=0.1)
    assert (honest.by_rule()["accuracy"] == 100).all()
    assert not any("answers" in flag for flag in honest.flags())


def test_a_run_is_audited_only_on_the_files_that_it_had(folder, small):
    run = rpmlib.train(model="cnn", dataset=folder, steps=1)
    (folder / "center_single/RAVEN_0_train.npz").rename(folder / "center_single/RAVEN_0_test.npz")
    audit = rpmlib.Audit(run, 2)
    for verdict in (audit.by_rule, audit.layouts):
        with pytest.raises(ValueError, match=f"{folder} has changed since {run.folder}"):
            verdict()
    assert len(rpmlib.Audit(run, 2, puzzles=small).examined[0]) == 30


def test_a_run_is_audited_only_on_the_generated_puzzles_that_it_had():
    path = rpmlib.train(model="cnn", layouts="C", steps=1).folder / "settings.json"
    record = json.loads(path.read_text())
    record["data"]["fingerprint"] = "of another generator"
    path.write_text(json.dumps(record))
    with pytest.raises(ValueError, match="iraven has changed"):
        rpmlib.Audit(path.parent, 2).by_rule()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rpmlib.Audit(voter, 10**12), "count is 1000000000000"),
        (lambda: rpmlib.Audit(voter, 2).calibration(10**400), "bins is a number of over"),
        (lambda: rpmlib.Audit(voter, 2).calibration(0), "bins is 0"),
        (lambda: rpmlib.Audit(voter, 2, puzzles="my/files"), "puzzles is a str"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
