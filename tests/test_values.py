"""Values as people type them: an own model's options, YAML files, and a notebook's settings."""

import json
import random

import pytest

import rpmlib
from rpmlib.__main__ import main
from rpmlib.config import as_mapping
from rpmlib.models.registry import model_code
from rpmlib.training.building import checked_options
from rpmlib.training.resolve import resolve
from rpmlib.views import parameters

MODEL = """
from typing import Optional
from torch import nn

class Net(nn.Linear):
    image_size = 4

    def __init__(self, a=None, b: str | None = "x", c: Optional[bool] = True, d="x", **more):
        super().__init__(16, 1)
        self.given = {"a": a, **more}

    def forward(self, panels):
        return super().forward(panels[:, 8:].flatten(2))[..., 0]
"""
AWKWARD = ["no", "None", "", " 3", "010", "1e-3", '"ReLU"', "[1]", "a: b # c", "é😀\n\x85", "<<"]


@pytest.fixture(params=["", "from __future__ import annotations"])
def model(request, tmp_path):
    (tmp_path / "net.py").write_text(request.param + MODEL)
    return f"{tmp_path}/net.py:Net"


def same(ours, theirs):
    return json.dumps(ours) == json.dumps(theirs)  # where == takes False for 0, and 1 for 1.0


def test_an_own_models_options_mean_what_they_say(model):
    cases = [
        (
            "{a: no, e: Yes, f: off, g: ~, h: }",
            {"a": False, "e": True, "f": False, "g": None, "h": None},
        ),
        ("{a: 010, e: 1e-3, f: .5, g: .inf}", {"a": 10, "e": 1e-3, "f": 0.5, "g": float("inf")}),
        (
            "{a: 'no', e: '3', f: \"None\", g: !!str 4}",
            {"a": "no", "e": "3", "f": "None", "g": "4"},
        ),
        ("{a: [ReLU, 'GELU', no, {N: 1}]}", {"a": ["ReLU", "GELU", False, {"N": 1}]}),
        ("{b: no, c: 'no', d: 010}", {"b": "no", "c": False, "d": "010"}),
        ("{b: none, c: none, d: none}", {"b": None, "c": None, "d": "none"}),
        ({"a": "false", "e": "1e-3", "f": '"ReLU"'}, {"a": False, "e": 1e-3, "f": '"ReLU"'}),
    ]
    for given, expected in cases:
        assert same(checked_options(model_code(model), as_mapping(given, "options")), expected), (
            given
        )


@pytest.mark.parametrize("value", [{1: 2}, {3}, int])
def test_an_option_that_a_record_would_change_is_refused(model, value):
    with pytest.raises(ValueError, match=r"option a is .*cannot hold"):
        resolve({"model": model, "options": {"a": value}})


def any_value(draw, depth=2):
    kind = draw.randrange(4 if depth else 2)
    if kind == 0:
        return draw.choice(AWKWARD)
    if kind == 1:
        return draw.choice([True, False, None, 0, -7, 10**30, 1.0, 1e-30, 1e22, float("inf")])
    items = [any_value(draw, depth - 1) for _ in range(draw.randrange(4))]
    return items if kind == 2 else dict(zip(draw.sample(AWKWARD, 3), items, strict=False))


def test_options_survive_the_trip_to_a_child_process_and_a_run_folder(model):
    draw = random.Random(0)
    options = {"a": "no"} | {f"x{i}": any_value(draw) for i in range(200)}
    job = rpmlib.Job(model=model, options=json.dumps(options), layouts="C", steps=1)
    child = rpmlib.Job(**dict(word[2:].split("=", 1) for word in job.arguments()[1:]))
    assert same(child.settings.options, options)
    assert same(child.run().load_model(model).given, options)


def test_merge_keys_follow_yaml():
    text = "{a: &a {x: 1, y: 1}, b: &b {y: 2, z: 2}, c: {<<: [*a, *b], x: 3}, d: {'<<': 4}}"
    read = as_mapping(text, "text")
    assert (read["c"], read["d"]) == ({"x": "3", "y": "1", "z": "2"}, {"<<": "4"})


@pytest.mark.parametrize("text", ["", "# lr: 1\n", "---\n", "{}"])
def test_an_empty_parameter_file_trains_nothing(tmp_path, capsys, text):
    (tmp_path / "mine.yaml").write_text(text)
    assert main(["train", "-f", str(tmp_path / "mine.yaml")]) == 1
    assert "mine.yaml is empty" in capsys.readouterr().err
    assert not (tmp_path / "runs").exists()


def after(*cells):
    namespace = {"In": ["", "not Python (", *cells]}
    for cell in cells:
        exec(cell, namespace)
    return parameters(namespace, ["lr", "seed", "steps"])


@pytest.mark.parametrize("comment", ["# Settings\n", "", "# @title Mine\n# Settings\n"])
@pytest.mark.parametrize(
    "cells",
    [
        ["lr: float = 1\nseed = 2"],
        ["lr, seed = 1, 2"],
        ["[lr, (seed, _)] = 1, (2, 3)"],
        ["lr = 1\nif lr:\n    seed = 2"],
        ["lr = 1", "seed = 2"],
        ["lr = seed = 0", "# Parameters\nlr = 1\nseed = 2"],
        ["lr = 0\nseed = 0\nsteps = 3", "lr = 1\nseed = 2"],
        ["lr = 1\nsede = 2", "lr = 1\nseed = 2"],
        ["lr = 1\nseed = 0", "for seed in 1, 2:\n    other = seed"],
    ],
)
def test_a_notebook_keeps_its_settings_however_they_are_set(comment, cells):
    assert after(comment + cells[0], *cells[1:]) == {"lr": 1, "seed": 2}


@pytest.mark.parametrize(
    "cells",
    [
        ["lr = 1\nsede: int = 2"],
        ["# Settings\nlr, sede = 1, 2"],
        ["# Settings\nlr = 1", "lr = 1\nsede = 2"],
        ["lr = 1", "# Parameters\nsede = 2"],
    ],
)
def test_a_misspelt_setting_stops_a_notebook(cells):
    with pytest.raises(ValueError, match=r"'sede' \(did you mean seed"):
        after(*cells)
