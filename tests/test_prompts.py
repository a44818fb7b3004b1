"""Prompts for language models and people, and their replies."""

import json
import re

import cv2
import numpy as np
import pandas as pd
import pytest

import rpmlib
from rpmlib.data.collection import Puzzles
from rpmlib.data.puzzle import Store
from rpmlib.experiments.replies import number_in
from rpmlib.puzzles.words import panel_in_words
from rpmlib.views import Inspector


@pytest.fixture(scope="module")
def puzzles():
    return rpmlib.generate("iraven_mesh", 4)


def export(puzzles, folder):
    rpmlib.export_prompts(puzzles, folder)
    return [json.loads(line) for line in (folder / "index.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def prompts(puzzles, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prompts")
    return folder, export(puzzles, folder)


@pytest.fixture(scope="module")
def right(puzzles, prompts):
    """Each prompt's puzzle and right number, found from its text alone."""
    found = {}
    for p in puzzles:
        first, answer = (
            panel_in_words(p.symbols.layout, p.symbols.panels[i]) for i in (0, 8 + p.target)
        )
        (entry,) = [e for e in prompts[1] if f"Row 1, column 1: {first}\n" in e["text"]]
        (number,) = re.findall(rf"Candidate (\d): {re.escape(answer)}$", entry["text"], re.M)
        found[entry["id"]] = p, int(number)
    return found


def replies(tmp_path, puzzles, said, name="model"):
    lines = [json.dumps({"id": key, "reply": reply}) for key, reply in said.items()]
    (file := tmp_path / f"{name}.jsonl").write_text("\n".join(lines))
    return rpmlib.Replies(file, puzzles)


def test_the_picture_and_the_text_number_the_candidates_alike(prompts, right):
    for key, (puzzle, number) in right.items():
        sheet = cv2.imread(str(prompts[0] / "pictures" / f"{key}.png"), cv2.IMREAD_GRAYSCALE)
        y, x = 576 + (number - 1) // 4 * 216, 16 + (number - 1) % 4 * 176
        assert np.array_equal(sheet[y : y + 160, x : x + 160], puzzle.images[8 + puzzle.target])


def test_nothing_that_is_written_depends_on_the_answer_or_the_order(puzzles, prompts, tmp_path):
    records = puzzles.records()[::-1]
    records["target"], records["number"], records["split"] = 0, 7, 0
    assert export(Puzzles(Store("other", records)), tmp_path) == prompts[1]
    for path in tmp_path.glob("pictures/*"):
        assert path.read_bytes() == (prompts[0] / "pictures" / path.name).read_bytes()


def test_answers_that_all_stand_first_are_spread(tmp_path):
    puzzles = rpmlib.generate("iraven", 400, layouts="C")
    first = puzzles[puzzles.column("target") == 0]
    always_one = {entry["id"]: 1 for entry in export(first, tmp_path / "prompts")}
    assert replies(tmp_path, first, always_one).metrics["test"]["average"] < 35


def test_export_overwrites_nothing(puzzles, prompts):
    with pytest.raises(FileExistsError):
        rpmlib.export_prompts(puzzles, prompts[0])


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        (3, 3),
        (" 3.\n", 3),
        ("Row 1 has 2 shapes, so not 5.\n**Answer: 7**", 7),
        ("The answer is candidate 4.", 4),
        (r"Final answer: $\boxed{2}$", 2),
        ("Answer: 1\nNo, wait.\nAnswer: 6", 6),
        *[(text, None) for text in ("", None, 0, 9, "Answer: 12", "-3", "3 or 4", "2.5", True)],
        *[(text, None) for text in ("Answer: 3 or 4", "The answer is not 3", "I see 3", "[3, 4]")],
        ("Answer: 3\nNo, that is wrong.", None),
    ],
)
def test_a_reply_is_read_and_never_guessed(reply, number):
    assert number_in(reply) == number


@pytest.fixture
def mixed(puzzles, right, tmp_path):
    """Twenty right, five wrong, two that cannot be read, and one missing."""
    numbers = [(key, number) for key, (_, number) in right.items()]
    said = {key: f"Answer: {n}" for key, n in numbers[:20]}
    said |= {key: n % 8 + 1 for key, n in numbers[20:25]}
    return replies(tmp_path, puzzles, said | {key: "Unsure" for key, _ in numbers[25:27]}, "mixed")


def test_tables_count_and_show_what_was_not_read(mixed, puzzles, right, tmp_path):
    assert mixed.accuracy.loc["all", "accuracy"] == pytest.approx(100 * 20 / 28)
    assert mixed.unread["reply"].fillna("missing").tolist() == ["Unsure", "Unsure", "missing"]
    perfect = replies(tmp_path, puzzles, {key: n for key, (_, n) in right.items()}, "perfect")
    run = rpmlib.reference_run("hcv_arr")
    results = rpmlib.Results({"perfect": [perfect], "mixed": [mixed], "ours": [run]})
    table = results.table().set_index("row")
    assert table["unread"].tolist()[:2] == [0, 3]
    assert table.loc["mixed", "difference"] == pytest.approx(-100 * 8 / 28)
    assert table.loc["ours", "verdict"] == "base"
    assert "unread" in repr(results)
    assert rpmlib.paper_table([perfect, mixed, run]).numbers["unread"].tolist()[:2] == [0, 3]
    with pytest.raises(ValueError, match="not saved"):
        results.save(tmp_path / "results.json")


def test_the_audit_examines_the_replies_that_were_read(mixed):
    audit = rpmlib.Audit(mixed, count=2)
    examined, scores = audit.examined
    assert (len(examined), (scores.argmax(1) == examined.column("target")).sum()) == (25, 20)
    assert "less 3 unread" in audit.title
    assert audit.mistakes().notna().all(axis=None)
    for check in (audit.flags, audit.robustness):
        with pytest.raises(ValueError, match="replies"):
            check()


def test_the_inspector_shows_replies(mixed, puzzles):
    inspector = Inspector(puzzles, runs=mixed)
    assert f"picks {puzzles[0].target}" in inspector.message.value
    inspector.errors_of.value = mixed.title
    assert inspector.position.value == 21
    inspector.position.value = 26
    assert "no reply that can be read" in inspector.message.value


@pytest.mark.parametrize("mark", [",", ";", "\t"])
def test_a_spreadsheet_reads_like_jsonl(puzzles, right, tmp_path, mark):
    table = pd.DataFrame(
        {"ID": list(right), " Reply ": [f"a, b;\nAnswer: {n}" for _, n in right.values()]}
    )
    file = tmp_path / "person.CSV"
    table.to_csv(file, sep=mark, index=False, encoding="utf-8-sig", lineterminator="\r\n")
    assert rpmlib.Replies(file, puzzles).predictions["correct"].all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "each with an id"),
        ('{"id": "KEY"}', "each with an id"),
        ('{"id": "KEY", "reply": "An', "damaged"),
        ('{"id": "KEY", "reply": 1}\n{"id": "KEY", "reply": 2}', "2 replies"),
        ('{"id": "other", "reply": 1}', "selection that was exported"),
    ],
)
def test_a_bad_file_is_named(puzzles, right, tmp_path, content, message):
    (file := tmp_path / "bad.jsonl").write_text(content.replace("KEY", next(iter(right))))
    with pytest.raises(ValueError, match=rf"bad\.jsonl.*{message}"):
        rpmlib.Replies(file, puzzles)
