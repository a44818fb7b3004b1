import re

import pytest
from helpers import ROOT, python, weights

import rpmlib
from rpmlib import views

EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "docs/own-model.md").read_text(), re.S)[1]
NAME = "my_model.py:RowNet"


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_model.py").write_text(EXAMPLE)
    return tmp_path / "my_model.py"


def test_the_documented_example_trains_and_appears_everywhere(file):
    run = rpmlib.train(model=NAME, options="{width: 16}")
    assert (run.finished, run.settings["options"], run.settings["supervision"]) == (
        True,
        {"width": 16},
        "answers",
    )
    test = rpmlib.generate("iraven", 20).select(split="test")
    assert rpmlib.evaluate(rpmlib.load_model(run.folder, model=NAME), test).equals(run.predictions)
    assert "RowNet" in views.comparison(run).index[0]
    inspector = views.Inspector(test, model=NAME)
    inspector.runs.value, inspector.attention_of.value = (run.title,), run.title
    assert f"{run.title} picks {run.predictions['prediction'][0]}" in inspector.message.value
    assert "offers no map" in inspector.message.value


def test_a_run_folder_never_executes_the_file_it_names(file, small):
    run = rpmlib.train(model=NAME)
    file.write_text(EXAMPLE + "\nopen('executed', 'w').close()")
    with pytest.raises(ValueError, match="name it yourself"):
        rpmlib.load_model(run.folder)
    assert "name its file again" in views.Inspector(small).message.value
    views.comparison(rpmlib.Run(run.folder))
    assert not (file.parent / "executed").exists()
    rpmlib.load_model(run.folder, model=NAME)
    assert (file.parent / "executed").exists()


def test_an_edited_model_is_a_new_run(file):
    first = rpmlib.train(model=NAME)
    file.write_text(EXAMPLE.replace("1 - panels", "2 - panels"))
    assert weights(rpmlib.train(model=NAME)) != weights(first)
    with pytest.raises(ValueError, match="another run, with other model code"):
        rpmlib.train(model=NAME, run_dir=first.folder)


@pytest.mark.parametrize(
    ("old", "new", "given", "message"),
    [
        (
            "[..., 0]  #",
            "  #",
            {},
            r"RowNet.forward returned shape \(3, 8, 1\); expected .*\(3, 8\)",
        ),
        ("[..., 0]  #", "[..., 0], x  #", {}, "returned a tuple"),
        ("image_size = 40", "side = 40", {}, "image_size None"),
        ("class RowNet", "class Other", {}, "no nn.Module named 'RowNet'; it has Other"),
        ("width: int = 128", "width", {}, "missing a required argument: 'width'"),
        ("", "", {"options": {"depth": 2}}, "unknown option 'depth'.*width"),
        ("", "", {"supervision": "rules"}, "RowNet has no scores_and_features"),
    ],
)
def test_mistakes_get_a_clear_error(file, old, new, given, message):
    file.write_text(EXAMPLE.replace(old, new))
    with pytest.raises(ValueError, match=message):
        rpmlib.train(model=NAME, **given)
    assert not (file.parent / "runs").exists()


def test_own_loss_loose_options_tied_weights_and_a_neighbouring_module(file):
    (file.parent / "neighbour.py").write_text("SHIFT = 100")
    file.write_text(
        EXAMPLE
        + """
from neighbour import SHIFT

class Fancy(RowNet):
    def __init__(self, flag=True, rate=1, label="a", **more):
        super().__init__(8)
        self.twin = self.row

    def loss(self, scores, targets):
        return nn.functional.cross_entropy(scores, targets) + SHIFT
"""
    )
    options = {"flag": "false", "rate": "1e-3", "label": "007", "sizes": ["1", "True"]}
    run = rpmlib.train(model="my_model.py:Fancy", options=options)
    assert run.settings["options"] == {
        "flag": False,
        "rate": 0.001,
        "label": "007",
        "sizes": [1, True],
    }
    assert run.log[["loss", "val_loss"]].min().min() > 100
    assert rpmlib.train(model="my_model.py:Fancy", loss="ce").log["loss"].max() < 100


def test_a_lazy_layer_trains_with_muon_and_loads(file):
    file.write_text(EXAMPLE.replace("nn.Linear(40 * 40, width)", "nn.LazyLinear(width)"))
    run = rpmlib.train(model=NAME, optimizer="muon")
    assert run.load_model(NAME).panel[1].in_features == 40 * 40


@pytest.mark.slow
def test_the_command_line_shows_where_the_users_code_failed(file):
    file.write_text(EXAMPLE.replace("x = self.panel(1 - panels)", "x = int('oops')"))
    assert "x = int('oops')" in python("-m", "rpmlib", "train", "--model", NAME, check=False).stderr
