"""What the notebooks need from their surroundings: their parameters, source, and weights."""

import ast
import inspect
import textwrap
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any, TypeVar

import torch
from IPython.display import Markdown
from torch import nn

from rpmlib.config import check_names

Module = TypeVar("Module", bound=nn.Module)
_OURS, _PAPERMILLS = "# Settings", "# Parameters\n"


def parameters(namespace: Mapping[str, Any], known: Sequence[str]) -> dict[str, Any]:
    """Return the variables whose names are `known`, however they were set. Pass `globals()`.

    An unknown name in the settings cell, or from papermill, stops the notebook. papermill would
    only warn, and run with the default. A line deleted from the settings cell no longer counts.
    """
    cells = namespace.get("In", [])  # nbval keeps no history
    runs = _runs_of_the_settings_cell(cells, known)
    latest = runs[-1] if runs else 0
    checked = [cells[i] for i in runs[-1:]]
    checked += [cell for cell in cells[latest:] if cell.startswith(_PAPERMILLS)]
    check_names(sorted(_assigned(*checked) & namespace.keys()), known, "parameter")
    deleted = _assigned(*(cells[i] for i in runs)) - _assigned(*cells[latest:])
    return {name: namespace[name] for name in known if name in namespace and name not in deleted}


def _runs_of_the_settings_cell(cells: Sequence[str], known: Sequence[str]) -> list[int]:
    """Find it by its comment, or as a cell of assignments that sets most of what it set before."""
    runs: list[int] = []
    before: set[str] = set()
    for i, cell in enumerate(cells):
        names = _assigned(cell).intersection(known)
        only_assigns = all(isinstance(s, ast.Assign | ast.AnnAssign) for s in _parsed(cell).body)
        alike = only_assigns and 2 * len(names & (before or names)) > len(before)
        if cell.startswith(_OURS) or (alike and not cell.startswith(_PAPERMILLS)):
            runs.append(i)
            before = names
    return runs


def _assigned(*cells: str) -> set[str]:
    return {
        node.id
        for cell in cells
        for node in ast.walk(_parsed(cell))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id[0] != "_"
    }


def _parsed(cell: str) -> ast.Module:
    try:
        return ast.parse(cell)
    except SyntaxError:  # the history also holds cells that did not run
        return ast.parse("")


def source(thing: Any) -> Markdown:
    """Show the source of a function or class, in the colours of the notebook's theme."""
    return Markdown(f"````python\n{textwrap.dedent(inspect.getsource(thing))}````")


def copy_weights(mine: Module, theirs: nn.Module) -> Module:
    """Give a class written in a cell the weights of the library's part, in their order."""
    ours, source = mine.state_dict(), theirs.state_dict()
    pairs = list(zip_longest(ours.items(), source.items(), fillvalue=("nothing", torch.empty(0))))
    for (name, value), (other, weight) in pairs:
        if value.squeeze().shape != weight.squeeze().shape:
            raise ValueError(
                f"{type(mine).__name__}.{name} has shape {tuple(value.shape)}, but in its place "
                f"the library has {other} of shape {tuple(weight.shape)}"
            )
    mine.load_state_dict({name: weight.view_as(value) for (name, value), (_, weight) in pairs})
    return mine.eval().requires_grad_(False)
