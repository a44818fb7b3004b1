"""Turn each file of a dataset, whatever holds it, into a record. Workers run `read_item`."""

import re
import shutil
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

import numpy as np

from rpmlib.data.io import npz_format
from rpmlib.data.io.parquet_format import parquet_rows, row_arrays
from rpmlib.data.io.sources import ARCHIVE_DAMAGE, archive_members, is_archive
from rpmlib.data.io.xml_format import parse_xml
from rpmlib.data.records import (
    NO_SPLIT,
    NO_TARGET,
    SPLIT_NAMES,
    as_record,
    pixel_hashes,
    short_hash,
    symbol_fields,
)
from rpmlib.puzzles.checker import solve
from rpmlib.puzzles.drawing import SIDE, Pixels, draw
from rpmlib.puzzles.layouts import LAYOUT_NAMES, LAYOUTS

MAX_BYTES = {".npz": 16 << 20, ".xml": 2 << 20}  # real files have at most 3.3 MB and 0.2 MB
# A file with such a name is taken for a puzzle's, whatever it holds.
_PUZZLE_NAME = re.compile(r"RAVEN_\d+|PGM_.*_\d+|.*\d_(train|val|test)", re.I)
NO_PUZZLE = "data files that hold no puzzle"
_SPLIT_WORDS = {"train": 0, "val": 1, "valid": 1, "validation": 1, "test": 2}


class Item(NamedTuple):
    """A file on disk, the bytes of one in an archive, or a part of a parquet row."""

    name: str
    content: Path | bytes | dict[str, Any]


class Piece(NamedTuple):
    """What one item says of a puzzle. An XML file's piece has no pixels.

    Nor has that of a `flawed` npz, which may yet prove to be a side file. Its name is followed by
    what is wrong with it.
    """

    key: int  # the same for a puzzle's npz and XML
    folder: int
    flawed: bool
    record: bytes
    name: bytes
    pixels: bytes


def items(files: Iterable[tuple[str, Path]], skipped: Counter[str]) -> Iterator[Item]:
    for name, path in files:
        if _suffix(name) == ".parquet":
            yield from _parquet_items(
                f"{path.parent.name}/{name}" if "/" not in name else name, path, skipped
            )
        elif not is_archive(path):
            yield Item(name, path)
        else:
            try:
                for member, stream in archive_members(path, skipped):
                    yield from _member_items(f"{name}/{member}", stream, skipped)
            except ARCHIVE_DAMAGE as error:
                raise ValueError(
                    f"{name}: the archive is truncated, damaged or unreadable ({error})"
                ) from error


def _member_items(name: str, stream: IO[bytes], skipped: Counter[str]) -> Iterator[Item]:
    if _suffix(name) == ".parquet":  # read from its end, which a compressed stream cannot be
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            yield from _parquet_items(name, copy, skipped)
    else:
        yield Item(name, stream.read(MAX_BYTES[_suffix(name)] + 1))


def _parquet_items(name: str, source: Path | IO[bytes], skipped: Counter[str]) -> Iterator[Item]:
    """Present each row as the two files that it was made from."""
    path = PurePosixPath(name)
    # One of the two published forms is <split>/0000.parquet: only there may a folder name a split.
    splits = _splits_in(path.parent.name if path.stem.isdecimal() else path.stem)
    if len(splits) != 1:
        try:
            next(parquet_rows(name, source), None)
        except ValueError:  # some other table
            skipped[NO_PUZZLE] += 1
            return
    split = "_".join(SPLIT_NAMES[split] for split in splits or [NO_SPLIT])
    for row in parquet_rows(name, source):
        if not isinstance(row["id"], int) or row["id"] < 0:
            raise ValueError(f"{name}: a row's id is {row['id']!r}; expected the puzzle's number")
        stem = f"{name}/RAVEN_{row['id']}_{split}"
        if xml := row.pop("metadata", None):
            yield Item(f"{stem}.xml", xml.encode() if isinstance(xml, str) else xml)
        yield Item(f"{stem}.npz", row)


def read_item(item: Item, draw_xml: bool = False) -> Piece | None:
    """Read one item. Return None for a file that is plainly no puzzle, such as `mean.npz`.

    With `draw_xml`, an XML file is a whole puzzle.
    """
    try:
        return _read_xml(item, draw_xml) if _suffix(item.name) == ".xml" else _read_npz(item)
    except ValueError as error:
        raise ValueError(f"{item.name}: {error}") from error


def _read_xml(item: Item, drawn: bool) -> Piece | None:
    try:
        symbols = parse_xml(_bytes_of(item))
    except ValueError:
        if _PUZZLE_NAME.match(PurePosixPath(item.name).stem):
            raise
        return None
    fields = symbol_fields(symbols)
    if not drawn:
        return _piece(item, fields)
    if len(answers := solve(symbols)) != 1:
        raise ValueError(
            f"its npz is missing, and with it the answer: {len(answers)} candidates obey its rules"
        )
    fields |= _name_fields(item) | {"target": answers[0]}
    layout, meshes = LAYOUTS[symbols.layout.name], list(map(int, fields.get("mesh", ())))
    return _piece(item, fields, draw(layout, fields["entities"].tolist(), meshes))


def _read_npz(item: Item) -> Piece | None:
    arrays = None
    try:
        content = item.content
        arrays = (
            row_arrays(content)
            if isinstance(content, dict)
            else npz_format.read_arrays(_bytes_of(item))
        )
        layout = _layout_of(item, arrays)
        images = npz_format.images_of(arrays, layout == "pgm")
        fields = _name_fields(item) | {
            "layout": LAYOUT_NAMES.index(layout),
            "target": npz_format.target_of(arrays),
            **npz_format.rules_of({} if layout == "pgm" else arrays),
        }
    except ValueError as error:
        return _flawed(item, arrays, error)
    return _piece(item, fields, images)


def _flawed(item: Item, arrays: npz_format.Arrays | None, error: ValueError) -> Piece | None:
    """Deal with an npz that is no whole puzzle. `arrays` is None if it cannot be read at all."""
    named = _PUZZLE_NAME.fullmatch(PurePosixPath(item.name).stem)
    unreadable, arrays = arrays is None, arrays or {}
    if named and (unreadable or np.size(arrays.get("image", ())) == 16 * SIDE * SIDE):
        raise error  # this is no side file, so there is no need to read the rest first
    fields = {"layout": LAYOUT_NAMES.index(_layout_of(item, arrays)), "target": NO_TARGET}
    with suppress(ValueError):
        fields["target"] = npz_format.target_of(arrays)
    try:
        fields |= _name_fields(item)
    except ValueError:
        if named or "image" in arrays:
            raise error from None
        return None
    has_puzzle_keys = arrays.keys() - {"target"} or fields["target"] != NO_TARGET
    if named or has_puzzle_keys or isinstance(error, npz_format.DamagedFileError):
        return _piece(item, fields, flaw=f": {error}")
    return None


def _piece(
    item: Item, fields: dict[str, Any], images: Pixels | None = None, flaw: str = ""
) -> Piece:
    pixels = b""
    if images is not None:
        fields = fields | pixel_hashes(images, fields["target"]) | {"side": images.shape[-1]}
        pixels = zlib.compress(images.data, 1)
    name = item.name.encode(errors="surrogateescape")
    key, folder = (short_hash(name.rpartition(mark)[0]) for mark in (b".", b"/"))
    return Piece(key, folder, bool(flaw), as_record(fields), name + flaw.encode(), pixels)


def _layout_of(item: Item, arrays: npz_format.Arrays) -> str:
    if layout := npz_format.layout_of(arrays):
        return layout
    path = PurePosixPath(item.name)
    pgm_shaped = "image" in arrays and arrays["image"].shape == npz_format.PGM_SHAPE
    stem = path.stem.upper()
    if stem.startswith("PGM_") or (pgm_shaped and not stem.startswith("RAVEN_")):
        return "pgm"
    folders = item.content.parts if isinstance(item.content, Path) else path.parts
    return next((part for part in reversed(folders) if part in LAYOUTS), "unknown")


def _name_fields(item: Item) -> dict[str, int]:
    stem = PurePosixPath(item.name).stem
    if not (numbers := re.findall(r"\d+", stem)) or len(numbers[0]) > 18:
        raise ValueError("its name should give the puzzle's number, as in RAVEN_17_val.npz")
    if len(splits := _splits_in(stem)) > 1:
        raise ValueError("its name should give at most one split: train, val or test")
    return {"number": int(numbers[0]), "split": splits[0] if splits else NO_SPLIT}


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _splits_in(stem: str) -> list[int]:
    words = re.findall("[a-z]+", stem.lower())
    return sorted({_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS})


def _bytes_of(item: Item) -> bytes:
    limit, content = MAX_BYTES[_suffix(item.name)], item.content
    if isinstance(content, Path):
        with content.open("rb") as stream:
            content = stream.read(limit + 1)
    assert isinstance(content, bytes)
    if len(content) > limit:
        raise ValueError(f"it is larger than the limit of {limit:,} bytes")
    return content
