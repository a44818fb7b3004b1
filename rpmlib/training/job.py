"""From a user's parameters to a run: check them all, find the data and the folder, and train."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from pydantic import PositiveFloat

import rpmlib
from rpmlib import workspace
from rpmlib.data.collection import Puzzles
from rpmlib.models.registry import MODELS, model_class, model_code
from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.puzzles.layouts import LAYOUTS, layout_names
from rpmlib.training import team
from rpmlib.training.building import checked_options, construct, located
from rpmlib.training.dataset import check_trainable, dataset_name, open_dataset
from rpmlib.training.hardware import choose_device, compile_obstacle, uses_bf16
from rpmlib.training.loop import Loop, total_steps
from rpmlib.training.memory import explaining_out_of_memory
from rpmlib.training.objective import NEEDS
from rpmlib.training.probe import probe_scores, same_scores
from rpmlib.training.runs import METRICS, Run
from rpmlib.training.settings import SETTING_NAMES, Settings, overlaid, preset_name, preset_values
from rpmlib.training.signals import deferred_termination
from rpmlib.training.values import check_names, convert, fill, unset
from rpmlib.training.writer import check_folder, claimed, default_folder

PARAMETERS = (*SETTING_NAMES, "minutes", "run_dir")
# Here the text "none" lifts the preset's limit. Python's None always means "as the preset has it".
_LIMITS = ("patience", "val_puzzles", "val_every", "test_puzzles")


def train(**parameters: Any) -> Run:
    """Train and test a model, continue a paused run, or return a finished one.

    The parameters are those of docs/training.md.
    """
    return Job(**parameters).run()


class Job:
    """A run that is ready to start. Building one checks everything and writes no run folder.

    A sweep gives an `opener` that shares data among its jobs. For a job that is to run on
    another machine, it unsets `here`, and the device is taken on trust.
    """

    def __init__(
        self, opener: Callable[..., Puzzles] = open_dataset, here: bool = True, /, **parameters: Any
    ) -> None:
        check_names(parameters, PARAMETERS, "parameter")
        self._given = given = {
            k: v for k, v in parameters.items() if not unset(v) or (k in _LIMITS and v is not None)
        }
        self.minutes: float | None = convert(
            given.get("minutes"), PositiveFloat | None, "parameter minutes"
        )
        run_dir = workspace.locate(str(given["run_dir"])) if "run_dir" in given else None
        chosen = {k: given[k] for k in SETTING_NAMES if k in given}
        settings, self.device = resolve(_with_earlier_settings(chosen, run_dir), here)
        self.code = model_code(settings.model)  # what runs, even if its files are edited later

        self.puzzles = opener(
            settings.dataset,
            settings.per_layout,
            settings.data_seed,
            settings.layouts,
            not team.is_leader(),
        )
        check_trainable(self.puzzles)
        self.test = self.puzzles.select(split="test").spread(settings.test_puzzles)
        training = self.puzzles.select(split="train")
        if settings.supervision == "attributes" and not training.has_entities.any():
            settings = _less_supervised(settings, given, f"{self.puzzles.name} has no XML files")
        if settings.supervision == "rules" and not training.has_rules.any():
            why = f"{self.puzzles.name} does not give its rules"
            settings = _less_supervised(settings, given, why)
        self.settings = settings
        self.steps = total_steps(settings, len(training))

        data = {"fingerprint": self.puzzles.fingerprint(), **self.puzzles.counts().sum().to_dict()}
        if settings.supervision == "attributes":
            data["with entities"] = self.puzzles.fingerprint(entities=True)
        self.record = {
            "settings": asdict(settings),
            "data": data,
            "model_source": self.code.file_hash,
            "model_code": self.code.digests,
        }
        self.folder = run_dir or default_folder(self.record)
        check_folder(self.folder, self.record)

    def arguments(self) -> list[str]:
        """Return the arguments with which `python -m rpmlib` does this job."""
        settings = self.settings
        if model_code(settings.model).digests != self.code.digests:
            raise ValueError(f"{settings.model} was edited after this job was made; make it again")
        given = self._given | {name: getattr(settings, name) for name in ("preset", "layouts")}
        given |= {"run_dir": self.folder, "options": json.dumps(settings.options)}
        return ["train", *(f"--{name}={value}" for name, value in given.items())]

    def run(self) -> Run:
        devices = self.settings.devices
        if check_folder(self.folder, self.record):
            _say(f"This run has already finished: {workspace.shown(self.folder)}")
            _say(_outcome(run := Run(self.folder)))
            return run
        if devices > 1 and team.launched_size() is None:
            team.launch(devices, self.arguments())
            return Run(self.folder)

        gpus = [self.device] if self.device.type == "cuda" else []
        with (
            torch.random.fork_rng(gpus),
            torch.enable_grad(),
            team.assembled(devices, self.device) as members,
            claimed(self.folder, self.record, self.code.sources)
            if members.rank == 0
            else nullcontext(),
        ):
            # Asked again under the lock: another process may have finished it meanwhile.
            if not members.decide(members.rank == 0 and Run(self.folder).finished):
                loop = Loop(
                    self.settings,
                    self.code,
                    self.puzzles,
                    self.test,
                    self.folder,
                    self.device,
                    members,
                )
                verb = (
                    f"Continuing from step {loop.progress.step:,}"
                    if loop.progress.step
                    else "Training"
                )
                _say(f"{verb} in {workspace.shown(self.folder)}")
                with deferred_termination() as stop:
                    loop.run(self.minutes, stop)
                    if members.rank == 0:
                        _say(_outcome(Run(self.folder)))
        return Run(self.folder)


def resolve(given: dict[str, Any], here: bool = True) -> tuple[Settings, torch.device]:
    """Fill in and check all that can be without the data."""
    model = located(str(given.get("model", Settings.model)))
    cls = model_class(model)
    preset = preset_name(str(given.get("preset", "auto")))
    values: dict[str, Any] = preset_values(model, preset) | (
        {"loss": "own"} if _has_loss(cls) else {}
    )
    values = overlaid(values, given) | {"model": model, "preset": preset}
    values["dataset"] = dataset_name(values.get("dataset", Settings.dataset))
    values["options"] = checked_options(model, values["options"])
    values["layouts"] = _layouts(values.get("layouts", "all"), values["dataset"])
    settings = fill(Settings, values, "parameter")

    if settings.dataset not in DATASET_TITLES:
        if "per_layout" in given or settings.data_seed or settings.fresh:
            raise ValueError(
                "fresh, per_layout and data_seed are for generated datasets, not for files"
            )
        settings = replace(settings, per_layout=None)
    if settings.epochs is None and settings.steps is None:
        raise ValueError(f"preset {preset} gives neither epochs nor steps")
    if settings.loss == "own" and not _has_loss(cls):
        raise ValueError(f"loss is 'own', but {model} has no loss method; choose ce or bce")
    return _on_devices(_tried(settings, given), here)


def _with_earlier_settings(given: dict[str, Any], run_dir: Path | None) -> dict[str, Any]:
    """Presets change between versions, so an earlier one's paused run supplies its own settings."""
    if run_dir is None or not (run_dir / METRICS).exists():
        return given
    run = Run(run_dir)
    began_under = run.metrics["environments"][0]["versions"]["rpmlib"]
    if run.finished or began_under == rpmlib.__version__:
        return given
    if run.is_own and "model" not in given:  # a run folder never gets to name a file to execute
        return given
    recorded = asdict(fill(Settings, run.settings, "setting"))
    if run.is_own:
        recorded["options"] = json.dumps(recorded["options"])  # so that text stays text
    elif given.get("model", recorded["model"]) == recorded["model"]:
        recorded["options"] = checked_options(recorded["model"], recorded["options"])
    else:
        return given
    if recorded["per_layout"] is None:
        del recorded["per_layout"]
    return overlaid(recorded, {k: v for k, v in given.items() if (k, v) != ("preset", "auto")})


def _layouts(layouts: Any, dataset: str) -> str:
    if str(layouts).lower() == "all":
        return "all"
    names = layout_names(layouts if isinstance(layouts, list | tuple) else str(layouts))
    return "all" if names == tuple(LAYOUTS) and dataset in DATASET_TITLES else ",".join(names)


def _on_devices(settings: Settings, here: bool) -> tuple[Settings, torch.device]:
    if (launched := team.launched_size()) is not None:
        if settings.devices not in (1, launched):
            raise ValueError(
                f"devices is {settings.devices}, but torchrun started {launched} processes"
            )
        settings = replace(settings, devices=launched)
    if settings.batch_size % settings.devices:
        raise ValueError(
            f"batch_size {settings.batch_size} cannot be shared equally "
            f"among {settings.devices} devices"
        )
    if here:
        device = choose_device(settings.device, settings.devices)
        uses_bf16(settings.precision, device)
    else:
        device = torch.device("cuda" if settings.device.startswith("cuda") else "cpu")
    # On a CPU, compiling takes longer than it saves. A user's own model may not compile at all.
    worth_compiling = device.type == "cuda" and settings.model in MODELS
    compiled = worth_compiling if settings.compile is None else settings.compile
    if here and compiled and (obstacle := compile_obstacle(device)):
        if settings.compile:
            raise ValueError(f"compile is true, but {obstacle}; choose false")
        compiled = False
    return replace(settings, device=device.type, compile=compiled), device


def _tried(settings: Settings, given: dict[str, Any]) -> Settings:
    """Build the model and call it once, to see that it works and what it offers."""
    with torch.random.fork_rng([]):
        trial: Any = construct(settings.model, settings.options)
    with explaining_out_of_memory(f"{settings.model} is too large; choose smaller options"):
        scores = probe_scores(trial)
    if not any(parameter.requires_grad for parameter in trial.parameters()):
        raise ValueError(
            f"{settings.model} has no parameters to train; score it with rpmlib.evaluate"
        )
    while lacking := [name for name in NEEDS[settings.supervision] if not hasattr(trial, name)]:
        why = f"{type(trial).__name__} has no {' and '.join(lacking)}"
        settings = _less_supervised(settings, given, why)
    trained_methods = list(NEEDS[settings.supervision][:1])
    if settings.row_weight:
        if not hasattr(trial, "scores_and_rows"):
            name = type(trial).__name__
            raise ValueError(f"row_weight needs scores_and_rows, which {name} lacks")
        trained_methods.append("scores_and_rows")
    for method in trained_methods:
        if not same_scores(scores, probe_scores(trial, method)):
            name = type(trial).__name__
            raise ValueError(
                f"{name}.forward and {name}.{method} give different scores. The model would be "
                "trained on one and tested on the other: have forward return the same"
            )
    return settings


def _has_loss(cls: type) -> bool:
    return callable(getattr(cls, "loss", None))


def _less_supervised(settings: Settings, given: dict[str, Any], why: str) -> Settings:
    """A preset's supervision is the most that a run may use; the user's own is a demand."""
    less: Any = "rules" if settings.supervision == "attributes" else "answers"
    if "supervision" in given:
        raise ValueError(f"supervision is {settings.supervision!r}, but {why}; choose {less}")
    _say(f"Training from {'answers alone' if less == 'answers' else less}, since {why}.")
    return replace(settings, supervision=less)


def _outcome(run: Run) -> str:
    metrics = run.metrics
    if not run.finished:
        done = f"{metrics['steps']:,} of {metrics['planned_steps']:,}"
        return f"Paused at step {done}. Run the same command again to continue."
    return (
        f"Test accuracy {metrics['test']['average']:.1f}% on {metrics['test']['count']:,} puzzles."
    )


def _say(message: str) -> None:
    if team.is_leader():
        print(message, flush=True)
