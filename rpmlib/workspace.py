"""Where the notebooks, presets and runs are, wherever the program was started."""

import errno
import os
import shutil
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the workbook's folders inside the package. In a checkout they lie beside it.
INSTALLED = (_PACKAGE / "workbook").is_dir()
BUNDLED = _PACKAGE / "workbook" if INSTALLED else _PACKAGE.parent
_FOLDERS = ("notebooks", "params", "outputs/reference")


def root() -> Path:
    """Return the workbook that the working directory is in, or else the working directory."""
    here = Path.cwd()
    return next((f for f in (here, *here.parents) if (f / "params" / "presets").is_dir()), here)


def shipped(relative: str) -> Path:
    """Return the user's copy of a file that comes with rpmlib or, without one, the original."""
    return root() / relative if (root() / relative).exists() else BUNDLED / relative


def runs_folder() -> Path:
    return (
        Path(os.environ.get("RPMLIB_RUNS") or root() / "outputs" / "runs").expanduser().absolute()
    )


def locate(path: str | os.PathLike[str]) -> Path:
    """Make a path absolute. JupyterLab works in notebooks/, so from there a path that names
    nothing is taken from the workbook's root, as it would be under papermill."""
    given = Path(os.path.expanduser(path))
    from_root = (
        Path.cwd() == root() / "notebooks" and not given.exists() and ".." not in given.parts
    )
    return Path(os.path.abspath(root() / given if from_root else given))


def shown(path: Path) -> str:
    """Shorten a path for display, where it lies in the workbook."""
    return str(path.relative_to(root()) if path.is_relative_to(root()) else path)


def copy_workbook(folder: str | os.PathLike[str]) -> Path:
    """Copy the notebooks, presets and reference runs into a folder. Nothing is overwritten."""
    target = Path(folder).expanduser()
    for taken in (target / name for name in _FOLDERS if (target / name).exists()):
        raise FileExistsError(errno.EEXIST, "this would overwrite", str(taken))
    for name in _FOLDERS:
        shutil.copytree(
            BUNDLED / name,
            target / name,
            ignore=shutil.ignore_patterns(".*"),
            copy_function=shutil.copyfile,
        )
    return target
