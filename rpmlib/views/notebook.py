"""What the notebooks need from their surroundings: their parameters, and the library's source."""

import ast
import inspect
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from IPython.display import HTML
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from rpmlib.training.values import check_names

_OURS, _PAPERMILLS = "# Settings", "# Parameters\n"


def parameters(namespace: Mapping[str, Any], known: Sequence[str]) -> dict[str, Any]:
    """Return what the latest "# Settings" cell set, with papermill's overrides. Pass `globals()`.

    An unknown name stops the notebook. papermill would only warn, and run with the default.
    """
    cells = namespace["In"]
    starts = [i for i, cell in enumerate(cells) if cell.startswith(_OURS)]
    later = cells[starts[-1] if starts else 0 :]
    sources = [cell for cell in later if cell.startswith((_OURS, _PAPERMILLS))]
    names = [
        target.id
        for statement in ast.parse("\n".join(sources)).body
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        if isinstance(target, ast.Name)
    ]
    check_names(names, known, "parameter")
    if not starts:  # nbval keeps no history
        names = [name for name in known if name in namespace]
    return {name: namespace[name] for name in names}


def source(*things: Any) -> HTML:
    """Show the source of functions or classes, as the library has it now."""
    code = "\n".join(textwrap.dedent(inspect.getsource(thing)) for thing in things)
    style = HtmlFormatter(
        noclasses=True, style="friendly", prestyles="padding: 10px; color: #222; font-size: 12.5px"
    )
    return HTML(highlight(code, PythonLexer(), style))
