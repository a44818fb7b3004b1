"""Turn each file of a dataset, whatever holds it, into a record. Workers run `read_item`."""

import hashlib
import re
import shutil
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from rpmlib.data import npz_format
from rpmlib.data.parquet_format import parquet_rows, row_arrays
from rpmlib.data.records import SPLITS, as_record, hash_fields, short_hash, symbol_fields
from rpmlib.data.sources import ARCHIVE_DAMAGE, archive_members, is_archive
from rpmlib.data.xml_format import parse_xml
from rpmlib.puzzles.layouts import LAYOUT_NAMES, LAYOUTS

MAX_BYTES = {".npz": 16 << 20, ".xml": 2 << 20}  # real files have at most 3.3 MB and 0.2 MB
# A file with such a name must be a puzzle. Any other is one only if it reads as one.
_PUZZLE_NAME = re.compile(r"RAVEN_\d.*|PGM_.*_\d+|.*\d_(train|val|test)", re.I)
NO_PUZZLE = "data files that hold no puzzle"
_NO_SPLIT = "its name should give one split: train, val or test"
_SPLIT_WORDS = {"train": 0, "val": 1, "valid": 1, "validation": 1, "test": 2}


class Item(NamedTuple):
    """A file on disk, the bytes of one in an archive, or a part of a parquet row."""

    name: str
    content: Path | bytes | dict[str, Any]


class Piece(NamedTuple):
    """What one item says of a puzzle. An XML file's piece has no pixels."""

    key: int  # the same for a puzzle's npz and XML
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
        raise ValueError(f"{name}: {_NO_SPLIT}")
    split = SPLITS[splits[0]]
    for row in parquet_rows(name, source):
        if not isinstance(row["id"], int) or row["id"] < 0:
            raise ValueError(f"{name}: a row's id is {row['id']!r}; expected the puzzle's number")
        stem = f"{name}/RAVEN_{row['id']}_{split}"
        if xml := row.pop("metadata", None):
            yield Item(f"{stem}.xml", xml.encode() if isinstance(xml, str) else xml)
        yield Item(f"{stem}.npz", row)


def read_item(item: Item) -> Piece | None:
    """Read one item. Return None for another tool's side file, such as `mean.npz`."""
    path = PurePosixPath(item.name)
    is_puzzle = bool(_PUZZLE_NAME.fullmatch(path.stem))
    try:
        if _suffix(item.name) == ".xml":
            fields, pixels = symbol_fields(parse_xml(_bytes_of(item))), b""
        else:
            content = item.content
            arrays = (
                row_arrays(content)
                if isinstance(content, dict)
                else npz_format.read_arrays(_bytes_of(item))
            )
            is_puzzle |= "image" in arrays
            fields, pixels = _picture_fields(item, arrays)
    except ValueError as error:
        if is_puzzle:
            raise ValueError(f"{item.name}: {error}") from error
        return None
    name = item.name.encode(errors="surrogateescape")
    return Piece(short_hash(name[: -len(path.suffix)]), as_record(fields), name, pixels)


def _picture_fields(item: Item, arrays: npz_format.Arrays) -> tuple[dict[str, Any], bytes]:
    path = PurePosixPath(item.name)
    layout = npz_format.layout_of(arrays)
    pgm_shaped = "image" in arrays and arrays["image"].shape == npz_format.PGM_SHAPE
    stem = path.stem.upper()
    pgm = layout is None and (
        stem.startswith("PGM_") or (pgm_shaped and not stem.startswith("RAVEN_"))
    )
    images = npz_format.images_of(arrays, pgm)
    folders = item.content.parts if isinstance(item.content, Path) else path.parts
    by_folder = next((part for part in reversed(folders) if part in LAYOUTS), "unknown")
    if not (numbers := re.findall(r"\d+", path.stem)) or len(numbers[0]) > 18:
        raise ValueError("its name should give the puzzle's number, as in RAVEN_17_val.npz")
    if len(splits := _splits_in(path.stem)) != 1:
        raise ValueError(_NO_SPLIT)
    fields = {
        "layout": LAYOUT_NAMES.index("pgm" if pgm else layout or by_folder),
        "split": splits[0],
        "number": int(numbers[0]),
        "target": npz_format.target_of(arrays),
        "rules": npz_format.rule_classes_of({} if pgm else arrays),
    }
    fields |= hash_fields([hashlib.sha256(panel).digest() for panel in images], fields["target"])
    return fields, zlib.compress(images.data, 1)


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
