"""Models that are given as classes, subclasses of the built-in ones, and other people's models."""

import re
import shutil

import pytest
import torch
from helpers import ROOT, python, weights
from torch import nn

import rpmlib
from rpmlib import views
from rpmlib.models.registry import model_code

CELL = """
from torch import nn
SCALE = 1

def ink(panels):
    return SCALE * (1 - panels)

class Base(nn.Module):
    image_size = 8

class Net(Base):
    def __init__(self, width=4):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(64, width), nn.Tanh(), nn.Linear(width, 1))

    def forward(self, panels):
        return self.layers(ink(panels[:, 8:].flatten(2)))[..., 0]
"""


def defined(text=CELL, name="Net"):
    """Define a class as a cell does, where no source can be found."""
    exec(text, namespace := {"__name__": "__main__"})
    return namespace[name]


def documented(name):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/own-model.md").read_text(), re.S)
    (block,) = [block for block in blocks if f"class {name}(" in block]
    header = "import rpmlib, torch\nfrom torch import nn\n"
    return defined(header + block.partition("\n\nrun = ")[0], name)


def test_a_class_trains_loads_and_appears_everywhere(small):
    run = rpmlib.train(model=defined(), options="{width: 3}")
    assert (run.model_title, run.settings["options"]) == ("Net", {"width": 3})
    test = rpmlib.generate("iraven", 20).select(split="test")
    assert rpmlib.evaluate(rpmlib.load_model(run, model=defined()), test).equals(run.predictions)
    assert rpmlib.Audit(run, 2, model=defined()).layouts()["trained"].all()
    assert run.title in views.Inspector(small[:0], model=defined()).runs.options
    assert "give its class again: model=Net" in views.Inspector(small, run).message.value
    with pytest.raises(ValueError, match="give that class again"):
        run.load_model()
    with pytest.raises(ValueError, match="has changed since"):
        run.load_model(defined(CELL.replace("1 - panels", "2 - panels")))


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("class Net(Base):", 'class Net(Base):\n    """Doc."""\n\n', True),
        (
            "def forward(self, panels):",
            'def forward(self, panels):  # why\n        """Doc."""',
            True,
        ),
        ("SCALE = 1", "SCALE = 1\nUNUSED = 2", True),
        ("SCALE = 1", "SCALE = 1.5", False),
        ("1 - panels", "panels - 1", False),
        ("image_size = 8", "image_size = 9", False),
        ("width=4", "width=5", False),
        ("nn.Tanh", "nn.ReLU", False),
        ("panels[:, 8:]", "panels[:, :8]", False),
    ],
)
def test_a_redefined_class_is_a_new_run_if_it_may_behave_otherwise(old, new, same):
    before, after = (model_code(defined(text)).digests for text in (CELL, CELL.replace(old, new)))
    assert (before == after) == same


def test_tensors_and_closures_that_a_class_refers_to_count():
    def make(value):
        return type("Net", (nn.Module,), {"forward": lambda self, x: x * value})

    values = [
        torch.ones(9999),
        torch.ones(9999),
        torch.arange(9999) != 5000,
        {"a": [1]},
        {"a": [2]},
    ]
    assert len({str(model_code(make(value)).digests) for value in values}) == 4


def test_a_job_refuses_globals_that_changed_since_it_was_made():
    job = rpmlib.Job(model=(net := defined()))
    net.forward.__globals__["SCALE"] = 2
    with pytest.raises(ValueError, match="edited after this job was made"):
        job.run()


def test_a_class_may_keep_notes_in_a_global_variable():
    net = defined(
        CELL.replace("    return SCALE", "    CALLS.append(1)\n    return SCALE") + "CALLS = []"
    )
    assert rpmlib.train(model=net, steps=1).finished
    assert len(rpmlib.Sweep(model=net, seeds=[0, 1], steps=1).run().rows["sweep"]) == 2


@pytest.mark.slow
def test_a_class_in_a_sweep_trains_here_and_a_failure_stops_no_other():
    broken = defined(
        CELL.replace(
            "        return self",
            "        assert not self.training or len(panels) < 8\n        return self",
        )
    )
    rows = {"broken": {"model": broken}, "mine": {"model": defined()}}
    results = rpmlib.Sweep(rows=rows, seeds=[0, 1], steps=2).run()
    assert list(results.failures) == ["broken, seed 0", "broken, seed 1"]
    assert results.rows["mine"][1].folder == rpmlib.train(model=defined(), seed=1, steps=2).folder
    with pytest.raises(ValueError, match="keep it in a file"):
        rpmlib.train(model=defined(), devices=2)


@pytest.mark.parametrize("preset", ["smoke", "cpu"])
@pytest.mark.slow
def test_an_empty_subclass_trains_to_the_same_weights(preset):
    class Empty(rpmlib.HcvArr):
        pass

    given = {"preset": preset, "per_layout": 10, "steps": 2, "batch_size": 4}
    ours, theirs = (rpmlib.train(model=model, **given) for model in (Empty, "hcv_arr"))
    assert ours.folder != theirs.folder == rpmlib.Job(model=rpmlib.HcvArr, **given).folder
    assert weights(ours) == weights(theirs)


def test_a_subclass_takes_its_parents_options_and_its_own():
    class More(rpmlib.HcvArr):
        def __init__(self, config, gain: float = 1):
            super().__init__(config)
            self.gain = gain

    model = rpmlib.build_model(More, options="{gain: 2, contrast: yes}")
    assert (model.gain, model.config.contrast, model.config.widths) == (2.0, True, (8, 16, 16))


@pytest.mark.parametrize("preset", ["smoke", "cpu"])
@pytest.mark.parametrize("name", ["WithMaximum", "WithMyEncoder"])
def test_the_documented_swaps_of_a_part_train(name, preset):
    run = rpmlib.train(model=(cls := documented(name)), preset=preset, per_layout=10, steps=1)
    keys = " ".join(run.load_model(cls).state_dict())
    assert ("arr.q" in keys, "transformer" in keys) == (
        name != "WithMaximum",
        name == "WithMaximum",
    )


@pytest.mark.slow
def test_extra_losses_are_trained_on_and_logged_by_name(tmp_path):
    cls = documented("Modest")
    run = rpmlib.train(model=cls)
    assert run.log["confidence_loss"].gt(0).all()
    assert weights(run) != weights(rpmlib.train())
    assert "confidence, training" in views.plot_learning(run).axes[0].get_legend_handles_labels()[1]
    rpmlib.train(model=cls, run_dir=tmp_path / "sliced", minutes=1e-9)
    assert weights(rpmlib.train(model=cls, run_dir=tmp_path / "sliced")) == weights(run)
    cls.extra_losses = lambda self, scores, targets: {"each": scores}
    with pytest.raises(ValueError, match=r"extra_losses returned shape \(3, 8\)"):
        rpmlib.Job(model=cls)


@pytest.mark.parametrize(
    "line", ["from ..tools import SCALE", "from . import SCALE", "from project.tools import SCALE"]
)
def test_a_model_inside_a_package(tmp_path, line):
    (folder := tmp_path / "project" / "nets").mkdir(parents=True)
    for file in ("tools.py", "nets/__init__.py"):
        (tmp_path / "project" / file).write_text("SCALE = 1")
    (folder / "net.py").write_text(CELL.replace("SCALE = 1", line))
    first = rpmlib.Job(model=f"{folder}/net.py:Net").folder
    for file in ("tools.py", "nets/__init__.py"):
        (tmp_path / "project" / file).write_text("SCALE = 2")
    assert rpmlib.Job(model=f"{folder}/net.py:Net").folder != first


@pytest.mark.slow
def test_a_neighbour_that_shadows_an_installed_module(tmp_path):
    (tmp_path / "attr.py").write_text("SCALE = 1")
    (tmp_path / "net.py").write_text(CELL.replace("SCALE = 1", "from attr import SCALE"))
    done = python("-m", "rpmlib", "train", "--model", "net.py:Net", cwd=tmp_path)
    assert "Test accuracy" in done.stdout
    shutil.copytree(tmp_path, tmp_path / "other", ignore=shutil.ignore_patterns("runs"))
    assert rpmlib.train(model=f"{tmp_path}/other/net.py:Net").finished
    assert hasattr(__import__("attr"), "attrs")


def test_a_constructor_that_wants_a_namespace():
    text = CELL.replace(
        "width=4):", "args):\n        width = args.width + getattr(args, 'more', 0)"
    )
    assert rpmlib.build_model(defined(text), options="{width: 7}").layers[0].out_features == 7
    with pytest.raises(ValueError, match=r"reads args\.width; give width in `options`"):
        rpmlib.Job(model=defined(text))


@pytest.mark.parametrize(
    ("old", "new"), [("image_size = 8", "pass"), ("[..., 0]\n", "[..., 0], None\n")]
)
def test_the_wrapper_that_an_error_suggests_works(old, new):
    text = CELL.replace(old, new)
    with pytest.raises(ValueError, match="class Wrapped") as caught:
        rpmlib.train(model=defined(text))
    wrapper = "class Wrapped" + str(caught.value).partition("class Wrapped")[2]
    wrapped = defined(f"import rpmlib\n{text}\n{wrapper.replace('=80', '=8')}", "Wrapped")
    assert rpmlib.train(model=wrapped, steps=1).finished


def test_an_adapter_gives_a_model_its_own_pixel_range():
    adapter = rpmlib.Adapter(nn.Identity(), 8, pixels=(255, -1))
    assert adapter(torch.tensor([0, 0.5, 1])).tolist() == [255, 127, -1]
