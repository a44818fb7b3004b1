"""Attribute labels, and the fresh stream."""

import numpy as np
import pytest
import torch
from helpers import weights

import rpmlib
from rpmlib.data.batches import Panels, TrainingBatches, as_input
from rpmlib.data.generate import fresh_puzzles
from rpmlib.data.labels import slot_labels
from rpmlib.puzzles.checker import solve
from rpmlib.puzzles.layouts import LAYOUTS, SLOTS
from rpmlib.training.trainer import training_batches

CPU = torch.device("cpu")


def attribute_labels(puzzles):
    return slot_labels(puzzles.column("layout"), puzzles.column("entities"))


def test_labels_say_what_stands_in_every_slot():
    puzzles = rpmlib.generate("raven", 4)
    for puzzle, labels in zip(puzzles, attribute_labels(puzzles), strict=True):
        for panel, found in zip(puzzle.symbols.panels, labels, strict=True):
            expected = dict.fromkeys(SLOTS, (0, -1, -1))
            for component, group in zip(puzzle.symbols.layout.components, panel, strict=True):
                for slot, *looks, _ in zip(*group, strict=True):
                    expected[component.slots[slot]] = tuple(looks)
            assert list(zip(*found.tolist(), strict=True)) == list(expected.values())


def test_labels_follow_their_panels_when_rows_are_swapped_and_candidates_shuffled(small):
    centre = small.select(layout="C")
    pictures, labels = as_input(torch.from_numpy(centre.pixels(40))), attribute_labels(centre)
    batch = TrainingBatches(Panels(centre, 40, CPU), 10, 0, True, True, True).get(0)
    sources = []
    for panels, target, _, found in zip(*batch, strict=True):
        equal = (panels[:, None, None] == pictures).flatten(3).all(-1)  # (16, puzzles, 16)
        (i,) = equal.any(-1).all(0).nonzero()[:, 0].tolist()
        order = equal[:, i].byte().argmax(-1)
        assert np.array_equal(found, labels[i, order])
        assert torch.equal(panels[8 + target], pictures[i, 8 + centre[i].target])
        sources.append((int(order[0]), int(target) == centre[i].target))
    assert {first for first, _ in sources} == {0, 3}
    assert not all(unmoved for _, unmoved in sources)


@pytest.mark.parametrize("model", ["hcv_arr", "vitcn", "grouped_net", "mrnet"])
@pytest.mark.slow
def test_attribute_labels_reach_the_model_and_their_head_is_not_saved(model):
    given = {"model": model, "supervision": "attributes", "steps": 3}
    run = rpmlib.train(**given)
    assert run.log["attribute_loss"].between(0.1, 5).all()
    assert weights(run) != weights(rpmlib.train(**given, attribute_weight=0))
    assert run.load_model().state_dict().keys() == rpmlib.build_model(model).state_dict().keys()


def test_a_model_without_features_of_its_panels_is_told_so():
    with pytest.raises(ValueError, match="Dcnet has no panel_feature_size; choose rules"):
        rpmlib.Job(model="dcnet", supervision="attributes")


def test_files_need_xml_for_attributes_and_a_change_to_it_is_another_run(folder):
    given = {"dataset": folder, "supervision": "attributes"}
    whole, on_rules = rpmlib.Job(**given).folder, rpmlib.Job(dataset=folder).folder
    (folder / "center_single/RAVEN_0_train.xml").unlink()
    assert (attribute_labels(rpmlib.load(folder))[0] == -1).all()
    assert rpmlib.Job(**given).folder != whole
    assert rpmlib.Job(dataset=folder).folder == on_rules
    for file in folder.glob("*/*.xml"):
        file.unlink()
    with pytest.raises(ValueError, match="has no XML files; choose rules"):
        rpmlib.Job(**given)
    with pytest.raises(ValueError, match=r"fresh, .* are for generated datasets"):
        rpmlib.Job(dataset=folder, fresh=True)


def test_the_stream_is_sound_and_shares_nothing_with_any_split():
    stream = fresh_puzzles("iraven", tuple(LAYOUTS), range(700), "0 0")
    assert stream.counts()["train"].tolist() == [100] * 7
    assert all(solve(puzzle.symbols) == [puzzle.target] for puzzle in stream[:70])
    others = [rpmlib.generate("iraven", 100, seed) for seed in (0, 1)]
    contexts = [x.tobytes() for p in (stream, *others) for x in p.column("entities")[:, :8]]
    assert len(set(contexts)) == 2100


def test_fresh_batches_never_repeat_and_processes_share_them_out():
    job = rpmlib.Job(fresh=True, layouts="2x2,L-R", supervision="attributes")
    batches = training_batches(job.settings, job.puzzles, 20, CPU)
    panels = torch.cat([batches.get(step).panels for step in range(5)])
    assert len(panels.unique(dim=0)) == 40
    for whole, share in zip(batches.get(3), batches.get(3, 1, 2), strict=True):
        assert torch.equal(whole[1::2], share)
    assert np.array_equal(batches.make(range(4)).table()["layout"].unique(), [*LAYOUTS][1:4:2])


@pytest.mark.slow
def test_a_fresh_run_counts_its_puzzles_and_is_not_ranked_with_a_standard_one():
    fresh, standard = (rpmlib.train(model="grouped_net", fresh=flag) for flag in ("true", "false"))
    assert (fresh.metrics["train_puzzles"], standard.metrics["train_puzzles"]) == (96, 84)
    assert len(rpmlib.Results({"fresh": [fresh], "standard": [standard]}).groups()) == 2
