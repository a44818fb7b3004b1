"""Build on an earlier run: start from its weights, keep parts fixed, and never test on its data."""

import hashlib

import numpy as np
import torch
from torch import Tensor, nn

from rpmlib import workspace
from rpmlib.config import as_list, check_names
from rpmlib.data.collection import Puzzles
from rpmlib.data.leaks import SAME_QUESTION, question_keys
from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.training.runs import SEEN, WEIGHTS, Run, read_tensors

Seen = dict[str, Tensor]  # the `question_keys` of the puzzles of "train" and "val"


class InitialWeights:
    """Those weights of a run that fit a model, by name and shape."""

    def __init__(self, run: Run, model: nn.Module) -> None:
        if not (run.folder / WEIGHTS).exists():
            raise ValueError(f"init: {run.folder} has no weights")
        saved, wanted = read_tensors(run.folder / WEIGHTS)[0], model.state_dict()
        self.run = run
        self.tensors = {
            k: saved[k] for k, v in wanted.items() if k in saved and saved[k].shape == v.shape
        }
        self.left_out = [key for key in wanted if key not in self.tensors]
        if not self.tensors.keys() & dict(model.named_parameters()):
            raise ValueError(f"init: no weight of {run.folder} fits {type(model).__name__}")
        content = hashlib.sha256()
        for key, value in sorted(self.tensors.items()):
            content.update(key.encode() + value.reshape(-1).view(torch.uint8).numpy().tobytes())
        self.digest = content.hexdigest()[:16]

    def __str__(self) -> str:
        used, total = len(self.tensors), len(self.tensors) + len(self.left_out)
        text = f"Starting from {used} of {total} tensors of {workspace.shown(self.run.folder)}"
        new = _parts(self.left_out, others=list(self.tensors))
        whole = _parts(list(self.tensors), others=self.left_out)
        return f"{text}. Taken: {whole}." + (f" New: {new}." if new else "")


def _parts(keys: list[str], others: list[str]) -> str:
    """Name the largest parts of a model that hold these keys and none of the others."""

    def largest(key: str) -> str:
        names = key.split(".")
        parts = (".".join(names[:i]) for i in range(1, len(names) + 1))
        return next(part for part in parts if not any(o.startswith(f"{part}.") for o in others))

    return ", ".join(dict.fromkeys(map(largest, keys)))


def freeze(model: nn.Module, parts: str | None) -> None:
    """Stop these parts from learning. A name may stand anywhere in a path, as `arr` does in
    `reasoners.0.arr`. Call it after `model.train()`, which would wake their batch norms."""
    modules = dict(model.named_modules(remove_duplicate=False))
    named = modules | dict(model.named_parameters(remove_duplicate=False))
    for part in as_list(parts):
        matches = [thing for name, thing in named.items() if f".{part}." in f".{name}."]
        if not matches:
            check_names([part], dict(model.named_children()), "part to freeze,")
        for thing in matches:
            thing.requires_grad_(False)
            if isinstance(thing, nn.Module):
                thing.eval()
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise ValueError(f"freeze is {parts!r}, which leaves nothing to train")


def seen_questions(train: Puzzles, val: Puzzles, earlier: Seen | None, draw: bool = False) -> Seen:
    """Return the questions that a run's weights have met, those of its `init` included."""
    seen = {}
    for split, puzzles in {"train": train, "val": val}.items():
        keys = torch.from_numpy(question_keys(puzzles, draw=draw).view(np.int64)).flatten()
        seen[split] = torch.cat([keys, earlier[split]] if earlier else [keys]).unique()
    return seen


def seen_by(run: Run, draw: bool = False) -> Seen:
    if (run.folder / SEEN).exists():
        return read_tensors(run.folder / SEEN)[0]
    puzzles = run.open_data()
    train = puzzles.select(split="train").spread(run.settings.get("train_puzzles"))
    return seen_questions(train, puzzles.select(split="val"), None, draw)


def check_unseen(run: Run, val: Puzzles, test: Puzzles) -> None:
    """Refuse test puzzles that a run was trained or chosen on, and validation on its training."""
    held_out = val + test
    if held_out.is_generated and run.settings["dataset"] in DATASET_TITLES and not run.init:
        return  # a generated puzzle has the same split in every dataset
    seen = seen_by(run, draw=not held_out.has_entities.all())
    for puzzles, splits in ((test, ["train", "val"]), (val, ["train"])):
        keys = question_keys(puzzles).view(np.int64)
        for split in splits:
            if leaked := puzzles[np.flatnonzero(np.isin(keys, seen[split].numpy()).any(axis=1))]:
                raise ValueError(
                    f"{len(leaked):,} {leaked[0].split} puzzles of {puzzles.name} were in the "
                    f"{split} split of {run.folder} ({SAME_QUESTION}), such as {leaked[0].name}"
                )
