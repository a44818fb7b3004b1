"""The command line: `python -m rpmlib train` and `python -m rpmlib init`."""

import argparse
import sys
import traceback
from collections.abc import Sequence

from rpmlib import workspace
from rpmlib.models.registry import OWN_MODULE
from rpmlib.training.job import PARAMETERS, train
from rpmlib.training.values import check_names, read_yaml


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m rpmlib")
    commands = parser.add_subparsers(dest="command", required=True)
    training = commands.add_parser(
        "train",
        help="train and test a model, or continue a paused run",
        description="The preset fills in what is left out. docs/training.md explains each one.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    training.add_argument("-f", "--file", help="a YAML file of parameters, which flags override")
    for name in PARAMETERS:
        training.add_argument(
            *dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"]), metavar="X"
        )
    copying = commands.add_parser("init", help="copy the notebooks, presets and reference runs")
    copying.add_argument("folder")

    known, unknown = parser.parse_known_args(arguments)
    values = vars(known)
    try:
        if values.pop("command") == "init":
            check_names(unknown, ["folder"], "argument")
            print(f"The workbook is in {workspace.copy_workbook(values['folder'])}")
        else:
            check_names(unknown, [f"--{name}" for name in PARAMETERS], "parameter")
            from_file = read_yaml(workspace.locate(values.pop("file"))) if "file" in values else {}
            check_names(from_file, PARAMETERS, "parameter")
            train(**from_file | values)
    except (ValueError, OSError) as error:
        frames = traceback.walk_tb(error.__traceback__)
        if any(frame.f_globals.get("__name__", "").startswith(OWN_MODULE) for frame, _ in frames):
            raise  # from the user's own model: they will want the line
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. The same command continues from the last checkpoint.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
