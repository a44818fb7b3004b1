"""Load a dataset from disk, through a cache that is built once and then memory-mapped.

A cache entry is a folder of `records.bin` (one RECORD a puzzle), `blob.bin` (names and compressed
pixels), `skipped.json`, and a `seal` that shows them to be as they were written. It is built under
another name and then renamed, so it is whole or absent.
"""

import hashlib
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path

from rpmlib.data.collection import Puzzles
from rpmlib.data.io.reader import NO_PUZZLE, Item, Piece, items, read_item
from rpmlib.data.io.side_files import accompany, dataset_side, without_copies
from rpmlib.data.io.sources import dataset_path, find_files, is_archive
from rpmlib.data.parallel import mapped
from rpmlib.data.puzzle import Blob, Store
from rpmlib.data.records import RECORD, SYMBOL_FIELDS, UNKNOWN_LAYOUT
from rpmlib.progress import progress_bar
from rpmlib.puzzles.symbols import NO_RULE

_VERSION = 3  # raise it when the same files would give another entry
_CHUNK = 32
_WORTH_PROCESSES = 4 << 20  # bytes of files
_PIECE = np.dtype([("key", "<u8"), ("folder", "<u8"), ("flawed", "?"), ("record", RECORD)])


def load(path: str | os.PathLike[str], quiet: bool = False) -> Puzzles:
    """Load the puzzles in a folder, archive or parquet file, and print what was found."""
    root = dataset_path(path)
    skipped: Counter[str] = Counter()
    listing, size, loose = hashlib.sha256(f"{_VERSION}".encode()), 0, 0
    for name, file in find_files(root, skipped):
        stat = file.stat()
        listing.update(
            os.fsencode(f"{name}\0{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}\0")
        )
        size += stat.st_size
        loose += not is_archive(file) and file.suffix != ".parquet"

    home = Path(os.environ.get("RPMLIB_CACHE") or user_cache_path("rpmlib")).expanduser()
    shelf = home / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    entry = shelf / listing.hexdigest()[:16]
    if not _is_sound(entry):  # one that is needs no lock, and so no right to write
        with _locked(shelf):
            if not _is_sound(entry):  # another process may have built it meanwhile
                shutil.rmtree(shelf, ignore_errors=True)  # out of date, damaged or half built
                (draft := shelf / "draft").mkdir(parents=True)
                try:
                    _build(root, draft, loose or None, parallel=size >= _WORTH_PROCESSES)
                    draft.rename(entry)
                except ValueError as error:
                    raise ValueError(f"cannot load {path}: {error}") from error
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
    skipped.update(json.loads((entry / "skipped.json").read_text()))
    records = np.memmap(entry / "records.bin", RECORD, "r")
    puzzles = Puzzles(Store(root.name, records, Blob(entry / "blob.bin"), dict(skipped)))
    if not quiet:
        print(puzzles.report())
    return puzzles


def _locked(shelf: Path) -> AbstractContextManager[object]:
    try:
        shelf.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{shelf}.lock").acquire()
    except OSError as error:
        raise OSError(
            f"cannot write the cache folder {shelf.parent} ({error.strerror}); "
            "set RPMLIB_CACHE to another folder"
        ) from error


def _seal(entry: Path) -> bytes:
    """Hash an entry. Its pixels are too many to read, and each puzzle's have their own checksum."""
    with (entry / "records.bin").open("rb") as records:
        digest = hashlib.file_digest(records, "sha256")
    blob = (entry / "blob.bin").stat()
    digest.update(f"{blob.st_size} {blob.st_mtime_ns}".encode())
    digest.update((entry / "skipped.json").read_bytes())
    return digest.digest()


def _is_sound(entry: Path) -> bool:
    try:
        return (entry / "seal").read_bytes() == _seal(entry)
    except OSError:
        return False


def _build(root: Path, draft: Path, total: int | None, parallel: bool) -> None:
    with (draft / "blob.bin").open("w+b") as blob, (draft / "records.bin").open("wb") as records:
        pieces, skipped = _convert(root, draft, blob, total, parallel, draw_xml=False)
        if len(pieces) and not (pieces["record"]["side"].any() or pieces["flawed"].any()):
            del pieces  # there is nothing but XML
            pieces, skipped = _convert(root, draft, blob, total, parallel, draw_xml=True)
        npz = _puzzles_among(pieces, blob, skipped)
        for joined, clashes in _joined(pieces, npz, skipped):
            for clash in clashes[:1]:
                raise ValueError(
                    f"{_name(blob, clash)}: its XML file gives another layout or other rules"
                )
            records.write(joined.tobytes())
        for file in (records, blob):
            file.flush()
            os.fsync(file.fileno())
    del pieces
    (draft / "pieces.bin").unlink()
    (draft / "skipped.json").write_text(json.dumps(skipped))
    (draft / "seal").write_bytes(_seal(draft))


def _convert(
    root: Path, draft: Path, blob: IO[bytes], total: int | None, parallel: bool, draw_xml: bool
) -> tuple[NDArray[np.void], Counter[str]]:
    """Read every file, adding names and pixels to the blob. Return the pieces and what was not."""
    in_archives: Counter[str] = Counter()
    skipped: Counter[str] = Counter()
    chunks = _chunks(items(find_files(root, Counter()), in_archives))
    with (
        (draft / "pieces.bin").open("w+b") as pieces,
        progress_bar("drawing, once" if draw_xml else "converting, once", total, "files") as bar,
    ):
        for chunk in mapped(_read_items, ((chunk, draw_xml) for chunk in chunks), parallel):
            for piece in chunk:
                if piece is None:
                    skipped[NO_PUZZLE] += 1
                    continue
                record = np.frombuffer(bytearray(piece.record), RECORD)
                record[["start", "name_length", "pixels_length"]] = (
                    blob.tell(),
                    len(piece.name),
                    len(piece.pixels),
                )
                blob.write(piece.name + piece.pixels)
                pieces.write(np.array((*piece[:3], record[0]), _PIECE).tobytes())
            bar.update(len(chunk))
        pieces.flush()
        found = np.memmap(pieces, _PIECE, "r") if pieces.tell() else np.empty(0, _PIECE)
    return found, skipped + in_archives


def _puzzles_among(
    pieces: NDArray[np.void], blob: IO[bytes], skipped: Counter[str]
) -> NDArray[np.intp]:
    """Return the rows of the puzzles. Any other npz must be a side file of one of them."""
    records, sides = pieces["record"], pieces["record"]["side"]
    side = dataset_side(sides)
    puzzles = without_copies(pieces, np.flatnonzero((sides > 0) & (sides == side)))
    (odd,) = np.nonzero(pieces["flawed"] | ((sides > 0) & (sides != side)))
    for row in odd[~accompany(pieces, odd, puzzles)][:1]:
        if pieces["flawed"][row]:
            raise ValueError(_name(blob, records[row]))
        raise ValueError(
            f"{_name(blob, records[row])}: 'image' has shape (16, {sides[row]}, {sides[row]}), "
            f"but the panels of {_name(blob, records[puzzles[0]])} have {side} px"
        )
    if not len(puzzles):
        passed_over = "".join(f". Skipped {count:,}: {why}" for why, count in skipped.items())
        raise ValueError(
            "it holds no puzzles; expected files like RAVEN_0_train.npz, or XML or parquet files"
            + passed_over
        )
    if beside := int(np.count_nonzero(pieces["flawed"] | (sides > 0))) - len(puzzles):
        skipped["labels and copies of puzzles that were read"] = beside
    return puzzles


def _name(blob: IO[bytes], record: np.void) -> str:
    blob.seek(record["start"])
    return blob.read(record["name_length"]).decode(errors="replace")


def _chunks(stream: Iterable[Item]) -> Iterator[tuple[Item, ...]]:
    rest = iter(stream)
    while chunk := tuple(islice(rest, _CHUNK)):
        yield chunk


def _read_items(chunk: Iterable[Item], draw_xml: bool) -> list[Piece | None]:
    return [read_item(item, draw_xml) for item in chunk]


def _joined(
    found: NDArray[np.void], npz: NDArray[np.intp], skipped: Counter[str]
) -> Iterator[tuple[NDArray[np.void], NDArray[np.void]]]:
    """Give each npz its XML's symbols. Yield the records in order, and any in dispute."""
    keys, pieces = found["key"], found["record"]
    (xml,) = np.nonzero((pieces["side"] == 0) & ~found["flawed"])
    if orphans := int(np.isin(keys[xml], keys[npz], invert=True).sum()):
        skipped["XML files without an npz"] += orphans
    paired = np.isin(keys[npz], keys[xml])
    xml = xml[np.argsort(keys[xml])]
    partner = npz.copy()  # without XML, a record is its own partner
    partner[paired] = xml[np.searchsorted(keys[xml], keys[npz[paired]])]
    order = np.lexsort((pieces["split"][npz], pieces["number"][npz], pieces["layout"][partner]))
    for part in np.array_split(order, len(order) // 4096 + 1):
        records, symbols = pieces[npz[part]], pieces[partner[part]]
        disputed = (records["layout"] != UNKNOWN_LAYOUT) & (records["layout"] != symbols["layout"])
        other_rules = (records["rules"] != symbols["rules"]).any(axis=1)
        other_rules |= records["mesh_rule"] != symbols["mesh_rule"]
        disputed |= (records["rules"][:, 0] != NO_RULE) & other_rules
        for name in SYMBOL_FIELDS:
            records[name] = symbols[name]
        yield records, records[disputed]
