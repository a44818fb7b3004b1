"""Everything that a run needs, found and checked before its folder is written."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

import rpmlib
from rpmlib import workspace
from rpmlib.config import check_names, fill, unset
from rpmlib.data.collection import Puzzles
from rpmlib.data.datasets import open_dataset
from rpmlib.data.leaks import check_trainable
from rpmlib.models.registry import MODELS, model_code
from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.training import distributed
from rpmlib.training.augment import augmentation
from rpmlib.training.building import checked_options, instantiate
from rpmlib.training.evaluation import model_input
from rpmlib.training.identity import code_record
from rpmlib.training.presets import overlaid
from rpmlib.training.probe import probe_puzzles
from rpmlib.training.resolve import less_supervised, resolve
from rpmlib.training.runs import METRICS, Run
from rpmlib.training.settings import PARAMETERS, SETTING_NAMES, Controls, Settings
from rpmlib.training.transfer import InitialWeights, Seen, check_unseen, seen_by, seen_questions
from rpmlib.training.writer import check_folder, default_folder

# Here the text "none" lifts the preset's choice. Python's None always means "as the preset has it".
_MAY_BE_NONE = ("patience", "val_puzzles", "val_every", "test_puzzles", "augment")
PREPARED_ON = 280  # training puzzles, which a model's `before_training` gets to see


class RunSpec:
    """A sweep gives an `opener` that shares data among its runs, and may unset `here`: see
    `resolve`."""

    def __init__(
        self, opener: Callable[..., Puzzles] = open_dataset, here: bool = True, /, **parameters: Any
    ) -> None:
        check_names(parameters, PARAMETERS, "parameter")
        self.given = given = {
            name: value
            for name, value in parameters.items()
            if not unset(value) or (name in _MAY_BE_NONE and value is not None)
        }
        controls = {k: v for k, v in given.items() if k not in SETTING_NAMES}
        self.controls = fill(Controls, controls, "parameter")
        if self.controls.tensorboard and not find_spec("tensorboard"):
            raise ValueError("tensorboard is not installed: pip install tensorboard")
        run_dir = workspace.locate(str(given["run_dir"])) if "run_dir" in given else None

        chosen = _with_earlier_settings({k: given[k] for k in SETTING_NAMES if k in given}, run_dir)
        self.code = model_code(chosen.get("model", Settings.model))  # later edits do not reach it
        self.settings, self.device = resolve(chosen | {"model": self.code}, here)
        self._find_augmentation()
        self._find_data(opener)
        self._find_initial_weights()
        self.record = self._record()
        self.folder = run_dir or default_folder(self.record)
        check_folder(self.folder, self.record)
        self.note_code()

    def note_code(self) -> None:
        """Take the code as it is now for unedited. Just calling a class may alter its globals."""
        is_object = self.code.object_digest is not None
        self.expected_digests = self.code.current_digests() if is_object else self.code.digests

    @property
    def steps(self) -> int:
        """The length of the run: `steps` or `epochs`, whichever ends first."""
        s = self.settings
        by_epochs = s.epochs and math.ceil(s.epochs * len(self.train) / s.batch_size)
        return min(int(limit) for limit in (s.steps, by_epochs) if limit)

    def initial_model(self) -> Any:
        torch.manual_seed(self.settings.seed)
        model: Any = instantiate(self.code, self.settings.options)
        if hasattr(model, "before_training"):
            with torch.no_grad():
                model.before_training(model_input(model, self.train.spread(PREPARED_ON)))
        if self.init:
            model.load_state_dict(self.init.tensors, strict=False)
        return model

    def spare_model(self) -> Any:
        """Return a new model to try things on, without using up any random numbers."""
        with torch.random.fork_rng([]):
            return instantiate(self.code, self.settings.options)

    def seen_questions(self) -> Seen | None:
        """Return what later runs must not test on, unless generating the data again tells it."""
        if self.settings.dataset in DATASET_TITLES and not self.init:
            return None
        earlier = seen_by(self.init.run) if self.init else None
        return seen_questions(self.train, self.puzzles.select(split="val"), earlier)

    def _find_augmentation(self) -> None:
        given = self.given.get("augment")
        self.augment = augmentation(given if callable(given) else self.settings.augment)
        if self.augment:
            with torch.random.fork_rng([]):
                self.augment(model_input(self.spare_model(), probe_puzzles()))

    def _find_data(self, opener: Callable[..., Puzzles]) -> None:
        s, given = self.settings, self.given
        dataset = given["dataset"] if isinstance(given.get("dataset"), Puzzles) else s.dataset
        quiet = not distributed.is_leader()
        self.puzzles = puzzles = opener(dataset, s.per_layout, s.data_seed, s.layouts, quiet)
        check_trainable(puzzles)
        train = puzzles.select(split="train")
        if s.train_puzzles and s.train_puzzles > len(train):
            raise ValueError(
                f"train_puzzles is {s.train_puzzles:,}, but {puzzles.name} has {len(train):,}"
            )
        self.train = train.spread(s.train_puzzles)
        self.val = puzzles.select(split="val").spread(s.val_puzzles)
        self.test = puzzles.select(split="test").spread(s.test_puzzles)
        if s.supervision == "attributes" and not self.train.has_entities.any():
            s = less_supervised(s, given, f"{puzzles.name} has no XML files")
        if s.supervision == "rules" and not self.train.has_rules.any():
            s = less_supervised(s, given, f"{puzzles.name} does not give its rules")
        self.settings = s

    def _find_initial_weights(self) -> None:
        self.init = None
        if self.settings.init:
            self.init = InitialWeights(Run(self.settings.init), self.spare_model())
            check_unseen(self.init.run, self.val, self.test)

    def _record(self) -> dict[str, Any]:
        data = {"fingerprint": self.puzzles.fingerprint(), **self.puzzles.counts().sum().to_dict()}
        if self.settings.supervision == "attributes":
            data["with entities"] = self.puzzles.fingerprint(entities=True)
        record = {"settings": asdict(self.settings), "data": data} | code_record(self.code)
        if self.init:
            record["init_weights"] = self.init.digest
        if self.augment and self.augment.digests:
            record["augment_code"] = self.augment.digests
        return record


def _with_earlier_settings(given: dict[str, Any], run_dir: Path | None) -> dict[str, Any]:
    """Presets change between versions, so an earlier one's paused run supplies its own settings."""
    if run_dir is None or not (run_dir / METRICS).exists():
        return given
    run = Run(run_dir)
    began_under = run.metrics["environments"][0]["versions"]["rpmlib"]
    if run.finished or began_under == rpmlib.__version__:
        return given
    recorded = asdict(fill(Settings, run.settings, "setting"))
    # A run folder never gets to name a file to execute.
    if ":" in (recorded["augment"] or ""):
        del recorded["augment"]
    if run.is_own and "model" in given:
        recorded["options"] = json.dumps(recorded["options"])  # so that text stays text
    elif recorded["model"] in MODELS and given.get("model", recorded["model"]) == recorded["model"]:
        recorded["options"] = checked_options(model_code(recorded["model"]), recorded["options"])
    else:
        return given
    if recorded["per_layout"] is None:
        del recorded["per_layout"]
    return overlaid(recorded, {k: v for k, v in given.items() if (k, v) != ("preset", "auto")})
