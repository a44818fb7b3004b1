"""Import a user's model file, together with the user's modules that it imports.

All of them go into a private package of their own. So two models never share a helper that has
the same name, and an edited file is imported afresh while older jobs keep the code they began with.
"""

import builtins
import site
import sys
import sysconfig
from collections.abc import Sequence
from importlib import import_module, invalidate_caches
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

from rpmlib.models.source import BUILT_IN, Source, is_current, with_imports

OWN_MODULE = "rpmlib_own_"  # how the private packages are named
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_NEVER_OWN = sys.stdlib_module_names | {"rpmlib", "torch"}  # even when run from a checkout
_MAX_PACKAGE_DEPTH = 4
_numbers = count()
_imported: dict[Path, "OwnFile"] = {}


def import_file(path: Path) -> "OwnFile":
    """Execute a user's file, unless it has been and none of its code has changed since."""
    if path not in _imported or not all(map(is_current, _imported[path].sources.values())):
        _imported[path] = _import_in_its_package(path)
    return _imported[path]


def _import_in_its_package(path: Path) -> "OwnFile":
    """Import it as a script or, where its imports need that, as a part of a package above it."""
    errors = []
    for root in path.resolve().parents[:_MAX_PACKAGE_DEPTH]:
        try:
            return OwnFile(path, root)
        except ImportError as error:
            errors.append(error)
        if "." in root.name:  # which no package's name has
            break
    raise next((e for e in errors if isinstance(e, ModuleNotFoundError)), errors[0])


def is_installed(file: str) -> bool:
    return any(Path(file).is_relative_to(root) for root in _INSTALLED)


class OwnFile(MetaPathFinder, Loader):
    """A model's file, executed. Each module is read once, so `sources` is the code that runs."""

    def __init__(self, path: Path, root: Path) -> None:
        folder, self._package = path.resolve().parent, f"{OWN_MODULE}{next(_numbers)}"
        self._places = [str(root), str(folder)]
        self._main = ".".join([*folder.relative_to(root).parts, path.stem.replace(".", "_")])
        self._read = {self._main: Source.read(path)}
        invalidate_caches()  # of folders' listings
        sys.meta_path.insert(0, self)
        self.module = import_module(f"{self._package}.{self._main}")
        self.sources = with_imports(self._read, lambda name: BUILT_IN.get(name) or self._find(name))

    @property
    def text(self) -> bytes:
        return self._read[self._main].text

    def _locate(self, name: str) -> ModuleSpec | None:
        """Find a module as Python would for a script in the model's folder, if it is the user's."""
        parent, _, last = name.rpartition(".")
        places: Sequence[str] = [*self._places, *sys.path]
        if parent:
            package = self._locate(parent)
            places = (package and package.submodule_search_locations) or []
        elif name in _NEVER_OWN:
            return None
        if not (spec := PathFinder.find_spec(last, places)):
            return None
        if spec.submodule_search_locations is not None:
            # A copy, since a namespace package's list would look itself up again on sys.path.
            spec.submodule_search_locations = list(spec.submodule_search_locations)
        homes = [spec.origin] if spec.origin else spec.submodule_search_locations or []
        installed = any(map(is_installed, homes))
        compiled = spec.origin is not None and not spec.origin.endswith(".py")
        return None if installed or (compiled and not parent) else spec

    def _find(self, name: str) -> Source | None:
        if name not in self._read:
            spec = self._locate(name)
            if spec and spec.origin and spec.origin.endswith(".py"):
                self._read[name] = Source.read(Path(spec.origin))
        return self._read.get(name)

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        if package != self._package:
            return None
        if not name:
            return ModuleSpec(fullname, None, is_package=True)
        source, located = self._find(name), self._locate(name)
        if source is None and (located is None or located.origin):
            return None  # Python's own finders report it, or load a compiled module
        spec = ModuleSpec(fullname, self if source else None, origin=source and str(source.path))
        spec.has_location = source is not None
        if located and name != self._main:
            spec.submodule_search_locations = located.submodule_search_locations
        return spec

    def exec_module(self, module: ModuleType) -> None:
        source = self._read[module.__name__.partition(".")[2]]
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(compile(source.text, str(source.path), "exec"), vars(module))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """The `import` statement of the user's modules."""
        top = name.partition(".")[0]
        private = f"{self._package}.{top}"
        is_own = top not in _NEVER_OWN and (private in sys.modules or self._locate(top))
        if level or not is_own:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self._package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[private]
