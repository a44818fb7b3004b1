"""The command line: `python -m rpmlib train`, `sweep` and `init`."""

import argparse
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rpmlib import workspace
from rpmlib.models.own import OWN_MODULE
from rpmlib.training.job import PARAMETERS, train
from rpmlib.training.sweeps.plan import SWEEP_KEYS
from rpmlib.training.sweeps.sweep import Sweep
from rpmlib.training.sweeps.tables import WRITERS
from rpmlib.training.values import check_names, read_yaml

_HOW_TO_SWEEP = {
    "workers": "how many runs at a time; by default, one a core or GPU",
    "minutes": "pause after this long",
    "slurm": "submit the runs, with these submitit parameters: '{gpus_per_node: 1}'",
    "save": "a folder that keeps the results, without weights",
}
_FLAGS = {"train": PARAMETERS, "sweep": (*_HOW_TO_SWEEP, "export", *SWEEP_KEYS), "init": ()}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m rpmlib")
    commands = parser.add_subparsers(dest="command", required=True)
    shared: dict[str, Any] = {"argument_default": argparse.SUPPRESS, "allow_abbrev": False}
    training = commands.add_parser(
        "train",
        help="train and test a model, or continue a paused run",
        description="The preset fills in what is left out. docs/training.md explains each one.",
        **shared,
    )
    training.add_argument("-f", "--file", help="a YAML file of parameters, which flags override")
    sweeping = commands.add_parser(
        "sweep",
        help="train what is left of a sweep, and print its table",
        description="Flags override the file's keys. docs/sweeps.md explains them.",
        **shared,
    )
    sweeping.add_argument("sweep", help="a YAML file, or the name of one in params/sweeps")
    helps = _HOW_TO_SWEEP | {"export": "write the table to this .csv, .md or .tex file"}
    for own, names, notes in ((training, PARAMETERS, {}), (sweeping, _FLAGS["sweep"], helps)):
        for name in names:
            spellings = dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"])
            own.add_argument(*spellings, metavar="X", help=notes.get(name))
    copying = commands.add_parser("init", help="copy the notebooks, presets and reference runs")
    copying.add_argument("folder")
    return parser


def _train(file: str | None = None, **values: Any) -> int:
    from_file = {} if file is None else read_yaml(workspace.locate(file))
    check_names(from_file, PARAMETERS, f"parameter in {file},")
    train(**from_file | values)
    return 0


def _sweep(sweep: str, export: str | None = None, **values: Any) -> int:
    if export:
        check_names([Path(export).suffix.lower()], WRITERS, "kind of table")
    how = {name: values.pop(name) for name in _HOW_TO_SWEEP if name in values}
    results = Sweep(sweep, **values).run(**how)
    print(f"\n{results}")
    if export:
        results.export(export)
    for name, cause in results.failures.items():
        print(f"error: {name} failed. {cause}", file=sys.stderr)
    return int(bool(results.failures))


def _init(folder: str) -> int:
    print(f"The workbook is in {workspace.copy_workbook(folder)}")
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    known, unknown = _parser().parse_known_args(arguments)
    values = vars(known)
    command = values.pop("command")
    try:
        check_names(unknown, [f"--{name}" for name in _FLAGS[command]], "parameter")
        act: Any = {"train": _train, "sweep": _sweep, "init": _init}[command]
        return act(**values)
    except (ValueError, OSError) as error:
        frames = traceback.walk_tb(error.__traceback__)
        if any(frame.f_globals.get("__name__", "").startswith(OWN_MODULE) for frame, _ in frames):
            raise  # from the user's own model: they will want the line
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. The same command continues from the last checkpoint.", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
