"""The source code of a model, which is part of a run's identity.

Code is compared by its syntax tree, so comments, docstrings and formatting do not count.
`released.json` holds the digests of rpmlib's own models as they are shipped. A run records only
the modules that differ from those, so an upgrade that keeps the models' behaviour keeps the runs.
"""

import ast
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

_FOLDER = Path(__file__).parent
RELEASED = _FOLDER / "released.json"


class Source(NamedTuple):
    path: Path
    text: bytes

    @classmethod
    def read(cls, path: Path) -> "Source":
        return cls(path, path.read_bytes())

    @property
    def is_package(self) -> bool:
        return self.path.name == "__init__.py"


def _module_name(path: Path) -> str:
    parts = path.relative_to(_FOLDER).with_suffix("").parts
    return ".".join(("rpmlib", "models", *parts)).removesuffix(".__init__")


# Read when the models are imported: a file that is edited later is not the code that runs.
BUILT_IN = {_module_name(path): Source.read(path) for path in sorted(_FOLDER.rglob("[!.]*.py"))}


@cache
def digest(text: bytes) -> str:
    return hashlib.sha256(repr(_essence(ast.parse(text))).encode()).hexdigest()[:16]


def _essence(node: object) -> object:
    """Return a tree as nested lists. Unlike `ast.dump`, it is the same in every Python version."""
    if isinstance(node, list):
        return [_essence(item) for item in node if not _is_inert(item)]
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.JoinedStr):  # early 3.12 pads an f-string with empty texts
        return ["f", *(_essence(v) for v in node.values if getattr(v, "value", None) != "")]
    fields = [(name, _essence(value)) for name, value in ast.iter_fields(node)]
    return [
        type(node).__name__,
        *(field for field in fields if field[1] is not None and field[1] != []),
    ]


def _is_inert(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)  # a docstring


@cache
def _imported_names(name: str, source: Source) -> tuple[str, ...]:
    """Return every name that may be a module which this one imports, in a function too."""
    package = name if source.is_package else name.rpartition(".")[0]
    names: list[str] = []
    for node in ast.walk(ast.parse(source.text, str(source.path))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            # Under a made-up root, so that the modules at the top can import their neighbours.
            base = node.module or ""
            if node.level and node.level <= len(f"root.{package}".strip(".").split(".")):
                base = resolve_name("." * node.level + base, f"root.{package}".strip("."))[5:]
            names += [f"{base}.{alias.name}".strip(".") for alias in node.names]
    return tuple(prefix for name in names for prefix in _prefixes(name))


def _prefixes(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition(".")[0]


def with_imports(names: Iterable[str], find: Callable[[str], Source | None]) -> dict[str, Source]:
    """Return these modules and all that they import, as far as `find` knows them."""
    found: dict[str, Source] = {}
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name not in found and (source := find(name)):
            found[name] = source
            waiting += _imported_names(name, source)
    return dict(sorted(found.items()))


def is_current(source: Source) -> bool:
    """Say whether the file still holds the code that was read."""
    try:
        return digest(source.path.read_bytes()) == digest(source.text)
    except (OSError, SyntaxError):
        return False


def unreleased(sources: Mapping[str, Source]) -> dict[str, Source]:
    """Keep the user's own modules, and those of rpmlib that have been edited."""
    released = json.loads(RELEASED.read_bytes())
    return {name: s for name, s in sources.items() if digest(s.text) != released.get(name)}


def release() -> None:
    """Declare that today's built-in models behave as the released ones did."""
    digests = {name: digest(source.text) for name, source in BUILT_IN.items()}
    RELEASED.write_text(json.dumps(digests, indent=2) + "\n")


if __name__ == "__main__":
    release()
