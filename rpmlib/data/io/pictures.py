"""Make a puzzle of sixteen pictures of one's own."""

import re
import zlib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rpmlib import workspace
from rpmlib.config import check_whole
from rpmlib.data.puzzle import Blob, Puzzle, Store
from rpmlib.data.records import (
    NO_SPLIT,
    NO_TARGET,
    RECORD,
    UNKNOWN_LAYOUT,
    as_record,
    pixel_hashes,
    rule_fields,
)
from rpmlib.puzzles.drawing import SIDE, Pixels

MAX_BYTES = 64 << 20
_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_NAME = "your pictures"


def from_pictures(
    pictures: str | PathLike[str] | Iterable[Any], target: int | None = None
) -> Puzzle:
    """Take the context row by row, and then the candidates: files, arrays, or a folder of files.

    A folder's files are taken in the order of their names, with 2 before 10. Each picture is made
    grey, padded with white to a square, and resized to 160 pixels.
    """
    if target is not None:
        check_whole("target", target, 0, 7)
    listed = _files_in(pictures) if isinstance(pictures, str | PathLike) else list(pictures)
    if len(listed) != 16:
        raise ValueError(
            f"there are {len(listed)} pictures; expected 8 of context and 8 candidates"
        )
    images = np.stack([_panel(picture, i) for i, picture in enumerate(listed)])
    packed = zlib.compress(images.tobytes(), 1)
    fields: dict[str, Any] = pixel_hashes(images, target or 0) | {
        "layout": UNKNOWN_LAYOUT,
        "split": NO_SPLIT,
        "target": NO_TARGET if target is None else target,
        "side": SIDE,
        "name_length": len(_NAME),
        "pixels_length": len(packed),
    }
    records = np.frombuffer(as_record(fields | rule_fields([])), RECORD)
    return Puzzle(Store(_NAME, records, Blob(_NAME.encode() + packed)), 0)


def _files_in(folder: str | PathLike[str]) -> list[Path]:
    def natural(path: Path) -> list[Any]:
        return [int(x) if x.isdecimal() else x for x in re.split(r"(\d+)", path.name.lower())]

    files = workspace.locate(folder).iterdir()
    return sorted(
        (f for f in files if f.suffix.lower() in _SUFFIXES and f.name[0] != "."), key=natural
    )


def _panel(picture: Any, index: int) -> Pixels:
    if isinstance(picture, str | PathLike):
        array = _decoded(workspace.locate(picture))
    else:  # an array, a tensor or one of Pillow's images
        array = np.asarray(picture.convert("RGBA") if hasattr(picture, "convert") else picture)
    channels = np.atleast_3d(array).shape[-1]
    if array.ndim not in (2, 3) or channels not in (1, 3, 4) or not array.size:
        raise ValueError(f"picture {index} has shape {array.shape}; expected (H, W) or (H, W, 3)")
    white = 65_535 if array.dtype == np.uint16 else 1 if array.dtype.kind in "fb" else 255
    if array.dtype.kind == "f" and array.max() > 2:
        white = 255
    levels = np.atleast_3d(array).astype(np.float32) / white
    if not 0 <= levels.min() <= levels.max() <= 1:
        raise ValueError(f"picture {index} should hold values from 0 to {white}")
    grey = levels[..., 0] if channels == 1 else cv2.cvtColor(levels, cv2.COLOR_RGB2GRAY)
    if channels == 4:  # on white paper
        grey = 1 - (1 - grey) * levels[..., 3]
    margins = [max(grey.shape) - length for length in grey.shape]
    square = np.pad(grey, [(m // 2, m - m // 2) for m in margins], constant_values=1)
    resized = cv2.resize(square, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return np.rint(255 * resized).astype(np.uint8)


def _decoded(path: Path) -> Any:
    """Return a file's picture as grey, RGB or RGBA."""
    if not 0 < path.stat().st_size <= MAX_BYTES:
        raise ValueError(f"{path} is empty, or larger than the limit of {MAX_BYTES:,} bytes")
    # Only a JPEG's mode applies the turn that a camera notes. The other keeps transparency.
    is_photo = path.suffix.lower() in (".jpg", ".jpeg")
    mode = cv2.IMREAD_GRAYSCALE if is_photo else cv2.IMREAD_UNCHANGED
    if (array := cv2.imdecode(np.fromfile(path, np.uint8), mode)) is None:
        raise ValueError(f"{path} is damaged, or is no picture")
    return array if array.ndim == 2 else array[..., [2, 1, 0, 3][: array.shape[2]]]
