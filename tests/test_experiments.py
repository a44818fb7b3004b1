"""init, freeze, train_puzzles, augment, and datasets that are objects or joined."""

import multiprocessing
import shutil

import numpy as np
import pytest
import torch
from helpers import train, weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rpmlib
from rpmlib.data.batches import Panels
from rpmlib.training.augment import shift


def state(run):
    return run.load_model().state_dict()


@pytest.mark.slow
def test_frozen_parts_keep_the_weights_and_statistics_of_init(capsys, tmp_path):
    first = rpmlib.train(steps=2)
    given = {"init": first, "freeze": "stages, arr", "dataset": "raven", "weight_decay": 0.1}
    second = rpmlib.train(**given)
    before, after = state(first), state(second)
    assert f"Starting from {len(before)} of {len(before)} tensors" in capsys.readouterr().out
    for key in before:
        frozen = key.startswith("stages.") or ".arr." in key
        assert torch.equal(before[key], after[key]) == frozen, key
    rpmlib.train(**given, run_dir=tmp_path / "sliced", minutes=1e-9)
    assert weights(rpmlib.train(**given, run_dir=tmp_path / "sliced")) == weights(second)


def test_init_counts_by_its_weights_and_says_which_fit(tmp_path):
    first, other = (rpmlib.train(steps=1, seed=seed) for seed in (0, 1))
    copy = shutil.copytree(first.folder, tmp_path / "copy")
    folders = [rpmlib.Job(init=init).folder for init in (first, copy, other, None)]
    assert (folders[0] == folders[1], len(set(folders))) == (True, 3)
    said = str(rpmlib.Job(init=first, options={"hidden": [9]}).init)
    assert "Taken: stages, reasoners" in said
    assert said.endswith("score.weight.")
    with pytest.raises(ValueError, match=r"no weight of .* fits Cnn"):
        rpmlib.Job(model="cnn", init=first)


def move_to_test(folder):
    """Swap a training puzzle and a test puzzle."""
    for suffix in ("npz", "xml"):
        a, b = (folder / f"center_single/RAVEN_{x}.{suffix}" for x in ("0_train", "8_test"))
        if a.exists():
            content = a.read_bytes()
            a.write_bytes(b.read_bytes())
            b.write_bytes(content)


@pytest.mark.parametrize("trained_on", ["files", "generated", "generated, no XML", "an ancestor"])
@pytest.mark.slow
def test_no_run_is_tested_on_what_its_init_was_trained_on(folder, trained_on):
    first = train(dataset="raven" if "generated" in trained_on else folder, steps=1)
    if trained_on == "an ancestor":
        first = train(init=first, data_seed=1, steps=1)
    if "no XML" in trained_on:
        for file in folder.glob("*/*.xml"):
            file.unlink()
    rpmlib.Job(model="cnn", dataset=folder, init=first)
    move_to_test(folder)
    message = r"1 test puzzles .* were in the train split .*RAVEN_8_test"
    with pytest.raises(ValueError, match=message):
        rpmlib.Job(model="cnn", dataset=folder, init=first)
    with pytest.raises(ValueError, match=message):
        rpmlib.transfer_table(first, folder)


@pytest.mark.parametrize("count", [7, 10, 84])
@pytest.mark.slow
def test_train_puzzles_are_exact_and_spread(count, monkeypatch):
    seen, get = set(), Panels.__getitem__
    monkeypatch.setattr(
        Panels,
        "__getitem__",
        lambda self, rows: (
            seen.update(p.name for p in self.puzzles[rows.numpy()]) or get(self, rows)
        ),
    )
    job = rpmlib.Job(model="cnn", train_puzzles=count)
    assert job.run().metrics["train_puzzles"] == sum("train" in name for name in seen) == count
    assert np.ptp(job.train.counts()["train"].tolist()) <= 1
    assert (len(job.train.counts()), job.test.fingerprint()) == (7, rpmlib.Job().test.fingerprint())
    with pytest.raises(ValueError, match="is 85, but I-RAVEN has 84"):
        rpmlib.Job(train_puzzles=85)


@pytest.mark.slow
def test_augmentation_changes_training_batches_only(tmp_path):
    def blank(panels):
        return torch.ones_like(panels)

    (tmp_path / "mine.py").write_text("def blank(panels):\n    return panels * 0 + 1")
    kinds = ("none", "shift", blank, f"{tmp_path}/mine.py:blank")
    plain, shifted, blanked, filed = (train(augment=kind, steps=4) for kind in kinds)
    assert plain.folder == rpmlib.Job(model="cnn", steps=4).folder
    assert len({weights(run) for run in (plain, shifted, blanked)}) == 3
    assert weights(filed) == weights(blanked)
    test = rpmlib.generate("iraven", 20).select(split="test")
    assert rpmlib.evaluate(shifted.load_model(), test).equals(shifted.predictions)
    (tmp_path / "mine.py").write_text("def blank(panels):\n    return panels * 0")
    assert rpmlib.Job(model="cnn", augment=kinds[-1], steps=4).folder != filed.folder
    train(augment="shift", steps=4, run_dir=tmp_path / "sliced", minutes=1e-9)
    assert weights(train(augment="shift", steps=4, run_dir=tmp_path / "sliced")) == weights(shifted)


def test_a_shift_moves_a_puzzles_panels_together():
    torch.manual_seed(0)
    panels = torch.ones(300, 16, 80, 80)
    panels[..., 40, 40] = 0
    places = shift(panels).flatten(2).argmin(-1)
    assert (places == places[:, :1]).all()
    offsets = {divmod(int(place), 80) for place in places[:, 0]}
    assert offsets == {(y, x) for y in range(38, 43) for x in range(38, 43)}


@pytest.mark.slow
def test_a_puzzles_object_trains_like_its_name():
    run = train(dataset=rpmlib.generate("iraven", 20))
    assert (weights(run), run.dataset_title) == (weights(train()), "I-RAVEN")
    assert (
        rpmlib.Job(model="cnn", dataset=rpmlib.generate("iraven", 20, seed=1)).folder != run.folder
    )


@pytest.mark.slow
def test_joined_puzzles_keep_their_pixels_and_splits(small, exported):
    other = rpmlib.generate("raven", 10, seed=5, layouts="C,2x2")
    both = rpmlib.load(exported)[::-1] + other
    assert both.counts().equals((small + other).counts())
    expected = {p.images.tobytes() for p in (*small, *other)}
    assert {p.images.tobytes() for p in both} == expected
    assert {p.images[:8].tobytes() for p in both.with_even_targets()} == {
        x[:204_800] for x in expected
    }
    by_name = rpmlib.Job(dataset=f"raven+{exported}", per_layout=10, layouts="C")
    assert (len(by_name.train), by_name.run().dataset_title) == (12, "RAVEN + I-RAVEN")


@pytest.mark.parametrize("xml", [True, False])
def test_joined_puzzles_are_checked_for_leaks(small, folder, xml):
    move_to_test(folder)
    for file in () if xml else folder.glob("*/*.xml"):
        file.unlink()
    joined = small.select(split="train") + small.select(split="val")
    with pytest.raises(ValueError, match="train and test share 1 puzzles"):
        rpmlib.Job(dataset=joined + rpmlib.load(folder).select(split="test"))


@pytest.mark.parametrize("start", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_data_loader_with_workers(small, exported, start):
    puzzles = rpmlib.load(exported) + small
    context = multiprocessing.get_context(start)
    loader = torch.utils.data.DataLoader(
        puzzles.torch(40), 16, num_workers=1, multiprocessing_context=context
    )
    panels, targets, layouts, rules = map(torch.cat, zip(*loader, strict=True))
    torch.testing.assert_close(panels, torch.from_numpy(puzzles.pixels(40)) / 255)
    for found, name in ((targets, "target"), (layouts, "layout"), (rules, "rules")):
        assert found.tolist() == puzzles.column(name).tolist()


def test_tensorboard_gets_each_row_once_over_a_pause():
    train(tensorboard=True, minutes=1e-9)
    run = train(tensorboard="yes")
    events = EventAccumulator(str(run.folder / "tensorboard")).Reload()
    for name in ("loss", "val_accuracy"):
        logged = run.log.set_index("step")[name].dropna()
        assert [event.step for event in events.Scalars(name)] == list(logged.index)
        assert [event.value for event in events.Scalars(name)] == pytest.approx(list(logged), 1e-5)
