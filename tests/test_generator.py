import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import distributions

import rpmlib
from rpmlib.puzzles.checker import binds, broken_rules, solve
from rpmlib.puzzles.generator import make_puzzle
from rpmlib.puzzles.layouts import LAYOUTS
from rpmlib.puzzles.symbols import LOOKS, Group, Rule, Symbols
from rpmlib.puzzles.vote import majority_vote
from rpmlib.puzzles.words import faults, rules_in_words

VARIANTS = {"raven": "RAVEN", "iraven": "I-RAVEN", "raven_fair": "RAVEN-F"}


@pytest.fixture(scope="module")
def datasets():
    return {name: rpmlib.generate(name, per_layout=1000) for name in VARIANTS}


@pytest.fixture(scope="module")
def listed(datasets):
    """The same puzzles as lists, in which each keeps its symbols once they are unpacked."""
    return {name: list(puzzles) for name, puzzles in datasets.items()}


@pytest.mark.parametrize("name", VARIANTS)
def test_checker_accepts_exactly_the_answer(listed, name):
    assert all(solve(p.symbols) == [p.target] for p in listed[name])


def test_checker_accepts_exactly_the_answer_of_the_originals(samples):
    assert len(samples) == 700
    assert all(solve(p.symbols) == [p.target] for p in samples)


def test_checker_notices_a_spoilt_context(datasets):
    for puzzle in datasets["iraven"].spread(300):
        symbols = puzzle.symbols
        c, look = len(symbols.rules) - 1, LOOKS[puzzle.number % 3]
        rule = symbols.rules[c][1 + LOOKS.index(look)]
        panels = [list(panel) for panel in symbols.panels]
        group = panels[4][c]
        panels[4][c] = group._replace(**{look: tuple(v + 1 for v in getattr(group, look))})
        broken = broken_rules(replace(symbols, panels=panels), puzzle.target)
        assert broken == [(c, rule)] * binds(symbols, c, rule)


def test_a_puzzle_written_by_hand():
    context = [
        (1, 0, 5),
        (2, 1, 2),
        (3, 2, 3),
        (3, 1, 9),
        (4, 1, 4),
        (5, 3, 5),
        (2, 2, 4),
        (3, 0, 4),
    ]
    candidates = [(5, 3, 0), (4, 2, 0), (4, 3, 8), (4, 3, 0), *[(1, 1, 1)] * 4]
    panels = tuple((Group((0,), (t,), (s,), (c,), (0,)),) for t, s, c in context + candidates)
    rules = (
        Rule("Constant", "Number/Position"),
        Rule("Progression", "Type"),
        Rule("Arithmetic", "Size"),
        Rule("Arithmetic", "Color"),
    )
    puzzle = Symbols(LAYOUTS["center_single"], (rules,), (False,), panels)
    assert solve(puzzle) == [3]
    assert [faults(puzzle, i) for i in range(4)] == [
        ["Progression on Type"],
        ["Arithmetic on Size"],
        ["Arithmetic on Color"],
        [],
    ]
    shape, size, color = rules_in_words(puzzle)
    assert "1 place on" in shape
    assert "first plus the second" in size
    assert "first minus the second" in color


@pytest.mark.parametrize("name", VARIANTS)
def test_distributions_match_the_originals(listed, originals, statistics_tool, name):
    ours = distributions(statistics_tool, ((p.layout, p.symbols, p.target) for p in listed[name]))
    theirs = {
        key: json.loads((originals / "data" / "stats" / f"{title}.json").read_text())
        for key, title in VARIANTS.items()
    }
    differing = {key for key in VARIANTS if statistics_tool.compare(ours, theirs[key])}
    assert differing == VARIANTS.keys() - {name}


@pytest.mark.parametrize(
    ("name", "low", "high"), [("raven", 94, 100), ("iraven", 11, 14), ("raven_fair", 20, 28)]
)
def test_majority_vote(listed, name, low, high):
    right = [majority_vote(p.symbols.panels[8:]) == p.target for p in listed[name]]
    assert low < 100 * np.mean(right) < high


@pytest.mark.parametrize("name", VARIANTS)
def test_no_two_candidates_are_drawn_alike(datasets, name):
    for puzzle in datasets[name].select(layout="O-IG"):
        assert len({panel.tobytes() for panel in puzzle.images[8:]}) == 8


def test_variants_share_context_and_answer(datasets):
    for trio in zip(*(puzzles.spread(700) for puzzles in datasets.values()), strict=True):
        assert (
            len({(p.symbols.panels[:8], p.symbols.panels[8 + p.target], p.rules) for p in trio})
            == 1
        )


def test_a_smaller_set_is_a_prefix_whatever_else_is_generated(datasets):
    few = rpmlib.generate("raven_fair", per_layout=25, layouts="O-IG")
    assert few.fingerprint() == datasets["raven_fair"].select(layout="O-IG")[:25].fingerprint()
    assert (
        few.fingerprint() != rpmlib.generate("raven_fair", 25, seed=1, layouts="O-IG").fingerprint()
    )


def test_workers_generate_the_same_puzzles(datasets):
    many = rpmlib.generate("iraven", per_layout=1150)
    assert many[many.column("number") < 1000].fingerprint() == datasets["iraven"].fingerprint()


def test_seed_zero_stays_the_same_dataset(datasets):
    """Saved runs are tied to these puzzles. A change here orphans every one of them."""
    assert {name: puzzles.fingerprint() for name, puzzles in datasets.items()} == {
        "raven": "88ae97877978a4ec",
        "iraven": "59d55e4f9d9bdfad",
        "raven_fair": "bf9a28225f0e968b",
    }


def test_packing_loses_nothing(datasets):
    for p in datasets["raven"].spread(300):
        assert make_puzzle("raven", LAYOUTS[p.layout], p.number, 0) == (p.symbols, p.target)


def test_splits_follow_the_last_digit_and_share_nothing(datasets):
    table = datasets["iraven"].table()
    digits = (table["number"] % 10).groupby(table["split"]).agg(set).to_dict()
    assert digits == {"train": {0, 1, 2, 3, 4, 5}, "val": {6, 7}, "test": {8, 9}}
    assert len(set(datasets["iraven"].column("unordered_hash"))) == 7000
    questions = [puzzles.column("question_hash").tolist() for puzzles in datasets.values()]
    assert len(set(questions[0])) == 7000
    assert questions[0] == questions[1] == questions[2]


def test_select(datasets):
    puzzles = datasets["iraven"]
    chosen = puzzles.select(split="test", layout="center_single")
    assert len(chosen) == 200
    assert (chosen[-1].layout, chosen[-1].split, chosen[-1].number) == (
        "center_single",
        "test",
        999,
    )
    assert (chosen[0].images.shape, chosen[0].images.dtype) == ((16, 160, 160), np.uint8)
    assert list(puzzles.select(layout="o-ig, 2x2").counts().index) == ["2x2", "O-IG"]
    wanted = Rule("Arithmetic", "Position")
    expected = [p.name for p in puzzles if any(wanted in rules for rules in p.rules)]
    assert [p.name for p in puzzles.select(rule="Arithmetic on Position")] == expected
    assert not puzzles.select(layout="C", rule="Arithmetic on Position").select(split="val")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rpmlib.generate("pgm"), "unknown dataset 'pgm'; choose from raven"),
        (lambda: rpmlib.generate("raven", 0), "per_layout is 0"),
        (lambda: rpmlib.generate("raven", 10**9), "1,000,000"),
        (lambda: rpmlib.generate("raven", 10**5000), "per_layout is a number of over 40 digits"),
        (lambda: rpmlib.generate("raven", 1, seed=10**5000), "seed is a number of over"),
        (lambda: rpmlib.generate("raven", 1, seed=0.5), "seed is 0.5"),
        (lambda: rpmlib.generate("raven", 1).pixels(10**6), "size is 1000000.*2,048"),
        (lambda: rpmlib.generate("raven", 1).pixels(0), "size is 0"),
        (lambda: rpmlib.generate("raven", 1).pixels(80.5), "size is 80.5"),
        (lambda: rpmlib.generate("raven", 1)[[0] * (5 << 20)].pixels(2048), "fit in memory"),
        (lambda: rpmlib.generate("raven", 1).spread(-1), "count is -1"),
        (lambda: rpmlib.generate("raven", 1, layouts="grid5"), "unknown layout 'grid5'.*2x2"),
        (lambda: rpmlib.generate("raven", 1).select(split="dev"), "train, val, test"),
        (lambda: rpmlib.generate("raven", 1).select(rule="XOR"), "Arithmetic on Size"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
