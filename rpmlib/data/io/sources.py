"""Find the files of a dataset, in folders and archives, and pass over what is no puzzle."""

import errno
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import IO

from rpmlib import workspace

_DATA = (".npz", ".xml", ".parquet")
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2", ".tbz2")
_SYSTEM = re.compile(r"(^|/)(\.[^./][^/]*|__MACOSX|@eaDir|\$RECYCLE\.BIN|lost\+found)(/|$)")
_RESIZED = re.compile(r"(^|/)cache/([^/]+/)?(train|val|test)_\d+(/|$)")
_NUMBERED = re.compile(r"\d.*\.(npz|parquet)$", re.I)  # as puzzles are, and side files seldom


def reason_to_skip(name: str, folder: bool = False) -> str | None:
    """Say why a path, relative to the dataset's root, holds no puzzle."""
    if _SYSTEM.search(name):
        return "hidden or system files and folders"
    if _RESIZED.search(name):
        return "resized copies under cache/"
    if not folder and not name.lower().endswith(_DATA):
        return "files of other kinds"
    return None


def is_archive(path: Path) -> bool:
    return not path.name.lower().endswith(_DATA)


def dataset_path(path: str | os.PathLike[str]) -> Path:
    """Return a dataset's absolute path, or say which part of it is mistyped."""
    if not os.fspath(path):  # it would stand for the working directory
        raise ValueError("the dataset's path is empty")
    root = workspace.locate(path)
    if root.exists():
        return root
    missing = next(part for part in (root, *root.parents) if part.parent.exists())
    beside = [other.name for other in missing.parent.glob("*")]
    guess = "".join(
        f" (did you mean {name} for {missing.name}?)"
        for name in get_close_matches(missing.name, beside, 1)
    )
    raise FileNotFoundError(errno.ENOENT, f"no such dataset folder or file{guess}", str(root))


def find_files(root: Path, skipped: Counter[str]) -> Iterator[tuple[str, Path]]:
    """Yield the name and path of each file to read, in a fixed order.

    Archives in a folder are read only where nothing has been unpacked beside them.
    """
    if not root.is_dir():
        yield root.name, root
        return
    archives, unpacked = [], False
    for name, path in _walk(root, "", set(), skipped):
        if name.lower().endswith(_ARCHIVES) and not reason_to_skip(name, folder=True):
            archives.append((name, path))
        elif why := reason_to_skip(name):
            skipped[why] += 1
        else:
            unpacked |= bool(_NUMBERED.search(path.name))
            yield name, path
    if not unpacked:
        yield from archives
    elif archives:
        skipped["archives beside unpacked puzzles"] += len(archives)


def _walk(
    folder: Path, prefix: str, seen: set[Path], skipped: Counter[str]
) -> Iterator[tuple[str, Path]]:
    if folder.resolve() in seen:
        skipped["links to folders already read"] += 1
        return
    seen.add(folder.resolve())
    for entry in sorted(os.listdir(folder)):
        name, path = prefix + entry, folder / entry
        if path.is_file():
            yield name, path
        elif why := reason_to_skip(name, folder=True):
            skipped[why] += 1
        elif path.is_dir():
            yield from _walk(path, f"{name}/", seen, skipped)
        elif not path.exists():
            raise FileNotFoundError(errno.ENOENT, "a link in the dataset leads nowhere", str(path))
        else:
            skipped["files of other kinds"] += 1


def archive_members(path: Path, skipped: Counter[str]) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and an open stream of each data file in a zip or tar archive, in one pass."""
    if tarfile.is_tarfile(path):  # first, since a tar that ends with an npz also passes for a zip
        members = _tar_members(path)
    elif zipfile.is_zipfile(path):
        members = _zip_members(path)
    else:
        raise ValueError(f"{path}: it is truncated, or no zip, tar, npz or parquet file")
    for name, stream in members:
        if why := reason_to_skip(name := name.replace("\\", "/").removeprefix("./")):
            skipped[why] += 1
        elif stream is None:
            raise ValueError(f"{path}: {name} is a link; unpack the archive and load the folder")
        else:
            yield name, stream


# What reading an archive raises where it is damaged. RuntimeError: a zip with a password.
ARCHIVE_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    OSError,
)


def _zip_members(path: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                with archive.open(member) as stream:
                    yield member.filename, stream


def _tar_members(path: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    with tarfile.open(path) as archive:
        while member := archive.next():
            if not member.isdir():
                yield member.name, archive.extractfile(member) if member.isfile() else None
            archive.members.clear()  # type: ignore[attr-defined]  # or it keeps every header
        # tarfile takes a missing or damaged header for the end. The true end is a whole block and
        # then only zeros, and reading them also brings up the compression's checksum.
        whole = archive.fileobj.tell() == archive.offset + tarfile.BLOCKSIZE
        rest = iter(lambda: archive.fileobj.read(1 << 20), b"")
        if not whole or any(chunk.strip(b"\0") for chunk in rest):
            raise tarfile.ReadError("a header is missing or damaged")
