"""I-RAVEN-Mesh: making it, reading and writing its files, and explaining it."""

import hashlib
from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_same_puzzles, distributions, rewrite

import rpmlib
from rpmlib.data.contexts import with_context
from rpmlib.puzzles.checker import broken_rules, solve
from rpmlib.puzzles.drawing import draw
from rpmlib.puzzles.layouts import LAYOUTS
from rpmlib.puzzles.symbols import pack_mesh, unpack_mesh
from rpmlib.puzzles.vote import majority_vote
from rpmlib.puzzles.words import faults, rules_in_words
from rpmlib.training.audit import rule_checker


@pytest.fixture(scope="module")
def mesh():
    return rpmlib.generate("iraven_mesh", 300)


@pytest.fixture(scope="module")
def theirs(originals):
    return rpmlib.load(originals / "data" / "samples" / "I-RAVEN-Mesh.tar.xz")


def test_the_checker_accepts_exactly_the_answer(mesh):
    assert all(solve(p.symbols) == [p.target] for p in mesh)


def test_the_mesh_alone_leaves_two_or_four_candidates(mesh):
    left = set()
    for p in mesh.spread(500):
        last = len(p.rules) - 1
        left.add(sum(all(c != last for c, _ in broken_rules(p.symbols, i)) for i in range(8)))
    assert left == {2, 4}


def test_candidates_are_distinct_and_none_is_typical(mesh):
    assert all(len({panel.tobytes() for panel in p.images[8:]}) == 8 for p in mesh)
    assert 0.1 < np.mean([majority_vote(p.symbols.panels[8:]) == p.target for p in mesh]) < 0.15


def test_drawn_counts_stop_at_nine(mesh):
    counts = mesh.attributes()["Mesh"].sum(-1)
    assert (counts[:, 0].max(), counts.min(), counts.max()) == (9, 1, 12)
    assert counts[mesh.have_rule("Arithmetic on mesh Number")][:, [0, 1, 3, 4, 6, 7]].max() == 9


def test_a_progression_is_a_quarter_turn_the_way_that_the_words_say(mesh):
    turning = mesh.select(rule="Progression on mesh Position")[:40]
    ways = set()
    for p in turning:
        bits = [pack_mesh(panel[-1]) for panel in p.symbols.panels[:2]]
        lines = draw(LAYOUTS["center_single"], [[0], [0]], bits)
        first, second = lines.reshape(2, 5, 32, 5, 32).min((2, 4))
        anticlockwise = "anticlockwise" in rules_in_words(p.symbols)[-1]
        assert np.array_equal(np.rot90(first, 1 if anticlockwise else -1), second)
        ways.add(anticlockwise)
    assert ways == {True, False}


def test_a_fault_names_the_mesh(mesh):
    p = mesh.select(layout="C", rule="Constant on mesh Number/Position")[0]
    panels = list(p.symbols.panels)
    shape, lines = panels[8 + p.target]
    panels[8 + p.target] = shape, unpack_mesh(pack_mesh(lines) ^ 0b11)
    spoilt = replace(p.symbols, panels=tuple(panels))
    assert faults(spoilt, p.target) == ["Constant on mesh Number/Position"]


def test_seed_zero_stays_the_same_dataset(mesh):
    assert mesh.fingerprint() == "8db0f080b2b7ada3"
    assert hashlib.sha256(mesh.spread(70).pixels(160)).hexdigest()[:16] == "f517c89d78c1311b"


@pytest.mark.parametrize("kept", [("npz", "xml"), ("npz",), ("xml",)])
def test_export_and_load_lose_nothing(mesh, tmp_path, kept):
    few = mesh.spread(14)
    few.export(tmp_path / "mesh")
    for path in (tmp_path / "mesh").glob("*/*.*"):
        if path.suffix[1:] not in kept:
            path.unlink()
    loaded = rpmlib.load(tmp_path / "mesh")
    assert_same_puzzles(loaded, few, symbols="xml" in kept)
    assert [p.rules for p in loaded] == [p.rules for p in few]


def test_an_npz_without_the_mesh_of_its_xml_is_refused(mesh, tmp_path):
    mesh[:1].export(tmp_path / "mesh")
    (path,) = (tmp_path / "mesh").glob("*/*.npz")
    rewrite(path, meta_matrix=np.load(path)["meta_matrix"][:8])
    with pytest.raises(ValueError, match="other rules"):
        rpmlib.load(tmp_path / "mesh")


def test_the_mesh_moves_with_its_panels(mesh):
    few = mesh.spread(70)
    assert (with_context(few, "blank").select(layout="C").pixels(160)[:, :8] == 255).all()
    assert all(solve(p.symbols) == [p.target] for p in few.with_even_targets())


def test_the_audit_knows_the_mesh(mesh):
    def blind_to_lines(puzzles):
        return np.array(
            [
                [
                    -sum(c < len(p.rules) - 1 for c, _ in broken_rules(p.symbols, i))
                    for i in range(8)
                ]
                for p in puzzles
            ]
        )

    few = mesh.spread(140)
    mistakes = rpmlib.Audit(blind_to_lines, puzzles=few).mistakes()["the wrong choice"]
    assert mistakes["Mesh"] == 100
    assert mistakes[["Number", "Position"]].max() == 0
    audit = rpmlib.Audit(rule_checker, count=20, puzzles=few)
    assert audit.by_rule().set_index("attribute").loc["mesh Position", "accuracy"].min() == 100
    assert "I-RAVEN-Mesh" in set(audit.contexts()["dataset"])
    assert audit.flags() == []


def test_the_originals_are_redrawn_exactly_and_solved(theirs):
    assert (len(theirs), theirs.has_mesh.all()) == (350, True)
    for p, codes, bits in zip(theirs, *map(theirs.column, ("entities", "mesh")), strict=True):
        assert np.array_equal(draw(LAYOUTS[p.layout], codes.tolist(), bits.tolist()), p.images)
        assert p.target in solve(p.symbols)
    assert np.mean([len(solve(p.symbols)) == 1 for p in theirs]) > 0.99


@pytest.mark.slow
def test_distributions_match_the_originals(mesh, theirs, statistics_tool):
    """The samples are few, so the mesh is also compared with all layouts pooled."""

    def by_layout(p):
        return p.layout, p.symbols, p.target

    def pooled(p):
        s = p.symbols
        alone = replace(s.layout, components=s.layout.components[-1:])
        panels = tuple(panel[-1:] for panel in s.panels)
        return "all", replace(s, layout=alone, rules=s.rules[-1:], panels=panels), p.target

    both = list(mesh), list(theirs)
    for view in (by_layout, pooled):
        ours, reference = (distributions(statistics_tool, map(view, side)) for side in both)
        assert len(reference) > 10
        assert statistics_tool.compare(ours, reference) == 0
