"""The command line. Its flags and their help come from where the parameters are defined."""

import argparse
import gc
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rpmlib
from rpmlib import workspace
from rpmlib.config import check_names, read_yaml
from rpmlib.experiments import transfer
from rpmlib.experiments.launcher import HOW_TO_RUN
from rpmlib.experiments.plan import OWN_KEYS, RUN_KEYS
from rpmlib.experiments.tables import NO_VALUE, WRITERS
from rpmlib.models.own import OWN_MODULE
from rpmlib.training.distributed import leave
from rpmlib.training.settings import PARAMETERS
from rpmlib.training.signals import INTERRUPTED


def train(file: str | None = None, **values: Any) -> int:
    """Train and test a model, or continue a paused run."""
    from_file = {} if file is None else read_yaml(workspace.locate(file))
    check_names(from_file, PARAMETERS, f"parameter in {file},")
    rpmlib.train(**from_file | values)
    return 0


def sweep(sweep: str, export: str | None = None, **values: Any) -> int:
    """Train what is left of a sweep, and print its table. Flags override the file's keys."""
    if export:
        check_names([Path(export).suffix.lower()], WRITERS, "kind of table")
    how = {name: values.pop(name) for name in HOW_TO_RUN if name in values}
    results = rpmlib.Sweep(sweep, **values).run(**how)
    print(f"\n{results}")
    if export:
        results.export(export)
    for name, cause in results.failures.items():
        print(f"error: {name} failed. {cause}", file=sys.stderr)
    return int(bool(results.failures))


def evaluate(run: str, **values: Any) -> int:
    """Print a run's accuracy on other datasets. Nothing is written."""
    table = rpmlib.transfer_table(run, **values)
    print(rpmlib.Run(run).title)
    print(table.to_string(float_format="{:.1f}".format, na_rep=NO_VALUE))
    return 0


def runs(folder: str | None = None) -> int:
    """List runs with their state, their accuracy and the settings in which they differ."""
    table = rpmlib.list_runs(folder)
    shown = table.to_string(index=False, float_format="{:.1f}".format, na_rep=NO_VALUE)
    print(shown if len(table) else "There are no runs yet.")
    return 0


def table(runs: list[str], export: str | None = None, published: Any = True) -> int:
    """Print runs as a table in the papers' form. The seeds of one method share a row."""
    made = rpmlib.paper_table(runs, published)
    print(made)
    if export:
        made.export(export)
    return 0


def init(folder: str) -> int:
    """Copy the notebooks, presets and reference runs into a folder."""
    print(f"The workbook is in {workspace.copy_workbook(folder)}")
    return 0


_EXPORT = {"export": "Also write the table to this .csv, .md or .tex file."}
_FLAGS: dict[Any, dict[str, str]] = {
    train: PARAMETERS,
    sweep: HOW_TO_RUN | _EXPORT | OWN_KEYS | {name: PARAMETERS[name] for name in RUN_KEYS},
    evaluate: transfer.PARAMETERS,
    runs: {},
    table: _EXPORT | {"published": "More published rows to show, such as MRNet,SRAN."},
    init: {},
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m rpmlib")
    commands, of = parser.add_subparsers(required=True), {}
    for command, flags in _FLAGS.items():
        of[command] = own = commands.add_parser(
            command.__name__,
            help=command.__doc__,
            description=command.__doc__,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        own.set_defaults(command=command)
        for name, meaning in flags.items():
            spellings = dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"])
            text = meaning.replace("`", "").replace("%", "%%")
            own.add_argument(*spellings, metavar="X", help=text)
    of[train].add_argument("-f", "--file", help="A YAML file of parameters, which flags override.")
    of[sweep].add_argument("sweep", help="A YAML file, or the name of one in params/sweeps.")
    of[evaluate].add_argument("run", help="The run's folder.")
    of[runs].add_argument("folder", nargs="?", help="Where to look. By default, outputs/runs.")
    of[table].add_argument("runs", nargs="+", help="The runs' folders.")
    of[init].add_argument("folder", help="It need not exist, and nothing in it is overwritten.")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    known, unknown = _parser().parse_known_args(arguments)
    values = vars(known)
    command = values.pop("command")
    try:
        check_names(unknown, [f"--{name}" for name in _FLAGS[command]], "parameter")
        return command(**values)
    except (ValueError, OSError) as error:
        frames = traceback.walk_tb(error.__traceback__)
        if any(frame.f_globals.get("__name__", "").startswith(OWN_MODULE) for frame, _ in frames):
            raise  # from the user's own model: they will want the line
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "Interrupted. The same command continues.", file=sys.stderr)
        return INTERRUPTED


if __name__ == "__main__":
    gc.freeze()  # or the collector spends most of a second on what the imports made
    leave(main())
