import base64
import re

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import rewrite

import rpmlib
from rpmlib import views
from rpmlib.puzzles.checker import broken_rules


class Picks(torch.nn.Module):
    image_size = 16

    def __init__(self, candidate):
        super().__init__()
        self.candidate = candidate

    def forward(self, panels):
        return torch.eye(8)[self.candidate].expand(len(panels), 8)


@pytest.fixture
def inspector(small):
    return views.Inspector(small, {"one": Picks(1), "two": Picks(2)})


def test_stepping_jumping_and_filtering(inspector, small):
    test, first = small.select(split="test"), bytes(inspector.image.value)
    inspector.next.click()
    assert inspector.puzzle.name == test[1].name
    assert inspector.image.value != first
    inspector.previous.click()
    assert inspector.image.value == first
    inspector.previous.click()
    assert inspector.puzzle.name == test[-1].name
    inspector.split.value, inspector.layout_menu.value, inspector.position.value = "train", "3x3", 4
    assert inspector.puzzle.name == "distribute_nine/RAVEN_3_train.npz"
    inspector.dataset.value = "RAVEN (generated)"
    assert np.array_equal(inspector.puzzle.images[:8], small[13].images[:8])
    assert inspector.count.value == "of 120"


@pytest.mark.slow
def test_every_option_of_every_menu_works(small):
    inspector = views.Inspector(
        small, [rpmlib.train(steps=1), rpmlib.train(model="vitcn", steps=1)]
    )
    for menu in (
        inspector.dataset,
        inspector.split,
        inspector.layout_menu,
        inspector.rule,
        inspector.errors_of,
        inspector.attention_of,
    ):
        for option in (*menu.options[1:], menu.options[0]):
            menu.value = option
            assert inspector.puzzle is not None or "No puzzle matches" in inspector.message.value


def test_nothing_gives_the_answer_away_before_it_is_revealed(folder):
    def shown():
        inspector = views.Inspector(rpmlib.load(folder), runs=[])
        return bytes(inspector.image.value), inspector.message.value

    before, file = shown(), folder / "center_single/RAVEN_8_test.npz"
    rewrite(file, target=(np.load(file)["target"] + 1) % 8)
    assert shown() == before


def test_answering_reveals_the_rules_and_each_fault(inspector):
    puzzle, hidden = inspector.puzzle, bytes(inspector.image.value)
    wrong = (puzzle.target + 1) % 8
    inspector.answers[wrong].click()
    text = re.sub("<[^>]*>", "", inspector.message.value)
    assert f"Not {wrong}. The answer is {puzzle.target}." in text
    assert f"{puzzle.rules[0][1].name} on Type: " in text
    for k in set(range(8)) - {puzzle.target}:
        _, rule = broken_rules(puzzle.symbols, k)[0]
        assert f"{k} breaks {rule.name} on {rule.attribute}" in text
    assert inspector.image.value != hidden
    inspector.next.click()
    assert "answer is" not in inspector.message.value
    inspector.answers[inspector.puzzle.target].click()
    assert "Right." in inspector.message.value


@pytest.mark.slow
def test_scores_and_errors(inspector, small):
    assert "one picks 1" in inspector.message.value
    assert "two picks 2" in inspector.message.value
    inspector.split.value, inspector.errors_of.value = "all", "two"
    errors, visited = [p.name for p in small if p.target != 2], []
    for _ in errors:
        visited.append(inspector.puzzle.name)
        inspector.next.click()
    assert visited == errors
    assert len(errors) < len(small)
    inspector.previous.click()
    assert inspector.puzzle.name == errors[-1]

    solved = views.Inspector(small[small.column("target") == 2], {"two": Picks(2)})
    solved.split.value, solved.errors_of.value = "all", "two"
    assert "two solves all" in solved.message.value


@pytest.mark.slow
def test_attention_changes_the_picture(small):
    inspector = views.Inspector(small, run := rpmlib.train())
    plain = bytes(inspector.image.value)
    inspector.attention_of.value = run.title
    assert inspector.image.value != plain


def test_an_empty_filter_and_bare_files_get_plain_messages(inspector, folder):
    inspector.layout_menu.value, inspector.rule.value = "C", "Arithmetic on Number"
    inspector.next.click()
    inspector.answers[0].click()
    assert inspector.message.value == "No puzzle matches these choices."
    for file in folder.glob("*/*.npz"):
        file.with_suffix(".xml").unlink()
        rewrite(file, without=["meta_matrix"])
    bare = views.Inspector(rpmlib.load(folder), runs=[])
    bare.reveal.value = True
    assert "do not give their rules" in bare.message.value
    bare.rule.value = "Constant"
    assert bare.message.value == "These files do not give their rules."


def test_an_exception_is_shown_and_raised(small):
    inspector = views.Inspector(small, {"broken": (model := Picks(0))})
    model.candidate = 99
    with pytest.raises(IndexError):
        inspector.position.value = 2
    assert "IndexError" in inspector.message.value


def test_users_text_stays_text(small):
    name = r"<img src=x> $\frac$"
    inspector = views.Inspector(small, {name: Picks(0)})
    assert "&lt;img src=x&gt;" in inspector.message.value
    assert "<img" not in inspector.message.value


def test_runs_are_told_apart_by_their_settings_and_their_state(small):
    runs = [rpmlib.train(steps=1), rpmlib.train(steps=2), rpmlib.train(minutes=1e-9)]
    first, second, paused = views.Inspector(small[:0], runs).runs.options
    assert (first[-7:], second[-7:]) == ("steps=1", "steps=2")
    assert paused.startswith("[paused at step 1] HCV-ARR")


def test_a_choice_is_given_as_a_probability(inspector):
    assert "one picks 1, with probability 28%." in inspector.message.value  # e / (e + 7)


def test_a_still_picture_stands_in_for_the_widget(inspector, monkeypatch):
    shown = []
    monkeypatch.setattr(views.inspector, "display", lambda data, raw: shown.append(data))
    inspector._ipython_display_()
    still, live = shown
    assert base64.b64encode(inspector.image.value).decode() in still["text/html"]
    assert "Run this cell" in still["text/html"]
    assert (live["text/plain"], "application/vnd.jupyter.widget-view+json" in live) == ("", True)


@pytest.mark.parametrize(
    "draw",
    [
        views.show_puzzle,
        views.show_puzzles,
        views.show_layouts,
        views.plot_attributes,
        lambda none: views.plot_rules(views.rule_shares(none)),
        lambda none: views.show_rule(none, "Constant", "C"),
        lambda none: views.plot_by_dataset(views.vote_accuracy([none]), ""),
    ],
)
def test_an_empty_selection_gets_a_line_that_says_so(small, draw):
    (text,) = draw(small.select(layout="C", rule="Arithmetic on Number")).axes[0].texts
    assert text.get_text().startswith("No puzzle matches")


def test_a_table_has_even_rounding_and_a_dash_for_no_value():
    frame = pd.DataFrame({"a": [93.15, None], "count": [1400.0, 7.0]}, index=["<b>", "x"])
    cells = re.findall(r"<t[dh][^>]*>([^<]*)<", views.table(frame).data)[-6:]
    assert cells == ["&lt;b&gt;", "93.2", "1,400", "x", "–", "7"]


def test_a_finding_that_no_longer_holds_stops_the_notebook_and_is_quoted():
    with pytest.raises(AssertionError, match="no longer supports this finding: It wins"):
        views.finding("It wins.", holds=False)
    assert views.finding("It wins.", holds=False, applies=False) is None


def test_a_saved_puzzle_has_the_panels_own_pixels(small, tmp_path):
    views.show_puzzle(small[0], path=tmp_path / "puzzle.png")
    saved = cv2.imread(str(tmp_path / "puzzle.png"), cv2.IMREAD_GRAYSCALE)
    for panel in small[0].images[:, 3:-3, 3:-3]:
        _, _, (x, y), _ = cv2.minMaxLoc(cv2.matchTemplate(saved, panel, cv2.TM_SQDIFF))
        assert np.array_equal(saved[y : y + 154, x : x + 154], panel)
