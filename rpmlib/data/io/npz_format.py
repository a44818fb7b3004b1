"""A puzzle's npz file: read what a solver may use, and write the original keys.

`predict`, `meta_answer_mods` and any other key not named here are never read.
"""

import io
import math
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rpmlib.data.records import rule_fields
from rpmlib.puzzles.drawing import SIDE, Pixels
from rpmlib.puzzles.layouts import LAYOUTS, Layout
from rpmlib.puzzles.symbols import LOOKS, MAX_RULES, RULE_NAMES, Rule

Arrays = Mapping[str, NDArray[Any]]

MAX_ARRAY_BYTES = 8 << 20  # the largest real one, a PGM image of int64, has 3.3 MB
PGM_SHAPE = (SIDE, SIDE, 16)
_KEYS = ("image", "target", "meta_matrix", "structure", "meta_structure")
_COLUMNS = (*RULE_NAMES, "Number", "Position", *LOOKS)  # of meta_matrix
# What zipfile and numpy raise on damaged bytes.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    OverflowError,
    SyntaxError,
    TypeError,
    tokenize.TokenError,
)


class DamagedFileError(ValueError):
    """The bytes are no whole npz file, so there is no telling what it held."""


def read_arrays(content: bytes) -> Arrays:
    arrays = {}
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.infolist():
                if (key := member.filename.removesuffix(".npy")) not in _KEYS:
                    continue
                if member.file_size > MAX_ARRAY_BYTES:
                    raise ValueError(
                        f"{key!r} has {member.file_size:,} bytes; the limit is {MAX_ARRAY_BYTES:,}"
                    )
                with archive.open(member) as stream:
                    npy = io.BytesIO(stream.read(MAX_ARRAY_BYTES))
                arrays[key] = _array(key, npy)
    except _DAMAGE as error:
        raise DamagedFileError(f"it is truncated, damaged or no npz file ({error})") from error
    return arrays


def _array(key: str, npy: io.BytesIO) -> NDArray[Any]:
    """Read an array, once its header shows that doing so is safe."""
    format_ = np.lib.format
    wide = format_.read_magic(npy) != (1, 0)
    shape, _, dtype = (format_.read_array_header_2_0 if wide else format_.read_array_header_1_0)(
        npy
    )
    if dtype.hasobject:
        raise ValueError(f"{key!r} holds pickled objects, which are never loaded")
    if math.prod(shape) * max(dtype.itemsize, 1) > MAX_ARRAY_BYTES:
        raise ValueError(f"{key!r} has shape {shape}, past the limit of {MAX_ARRAY_BYTES:,} bytes")
    npy.seek(0)
    return format_.read_array(npy, allow_pickle=False)


def images_of(arrays: Arrays, pgm: bool) -> Pixels:
    """Return (16, S, S) panels, at the size that they have in the file."""
    image = _required(arrays, "image")
    if pgm and image.shape == PGM_SHAPE:
        # PGM's shape is a mislabel of the same bytes: transposing would scramble them.
        image = image.reshape(16, SIDE, SIDE)
    if image.ndim != 3 or len(image) != 16 or not 0 < image.shape[1] == image.shape[2]:
        raise ValueError(
            f"'image' has shape {image.shape}; expected 16 square panels, as in {(16, SIDE, SIDE)}"
        )
    if image.dtype.kind == "f":
        # The background is white, so the brightest pixel gives the scale.
        levels = np.rint(image.astype(float) * (255 if image.max() < 2 else 1))
        valid = levels.min() >= 0 and levels.max() == 255
    else:
        levels = image
        valid = image.dtype.kind in "iu" and image.min() >= 0 and image.max() <= 255
    if not valid:
        raise ValueError(
            f"'image' ({image.dtype}) should hold whole numbers from 0 to 255, "
            "or floats from 0 to a background of 1 or 255"
        )
    return np.ascontiguousarray(levels, np.uint8)


def target_of(arrays: Arrays) -> int:
    target = _required(arrays, "target")
    if target.size != 1 or target.dtype.kind not in "iu" or not 0 <= target.item() <= 7:
        raise ValueError(f"'target' is {str(target)[:60]}; expected one whole number from 0 to 7")
    return int(target.item())


def _required(arrays: Arrays, key: str) -> NDArray[Any]:
    if key not in arrays:
        raise ValueError(f"it has no {key!r} array")
    return arrays[key]


def layout_of(arrays: Arrays) -> str | None:
    """Name the layout that the keys describe, if they describe one of the seven."""
    flags = tuple(np.flatnonzero(arrays.get("meta_structure", [])))
    tokens = np.ravel(arrays.get("structure", [])).astype(str).tolist()
    for layout in LAYOUTS.values():
        if flags == layout.flags or tokens in map(_structure, (layout, layout.with_mesh)):
            return layout.name
    return None


def rules_of(arrays: Arrays) -> dict[str, Any]:
    """Return the record's fields for the rules. A mesh's are always in rows 8 to 11."""
    if "meta_matrix" not in arrays:
        return rule_fields([])
    matrix = arrays["meta_matrix"]
    if matrix.shape not in ((8, 9), (12, 9)) or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"'meta_matrix' is {matrix.dtype} {matrix.shape}; expected numbers, (8, 9) or (12, 9)"
        )
    of_mesh = _rules_in(matrix, range(8, 12) if matrix[8:].any() else range(0))
    if any(rule.name != "Constant" for rule in of_mesh[1:]):
        raise ValueError("'meta_matrix' has a rule on the looks of the mesh, which cannot vary")
    count = 8 if matrix[4:8].any() else 4 if matrix[:4].any() or of_mesh else 0
    return rule_fields([_rules_in(matrix, range(count))], of_mesh)


def _rules_in(matrix: NDArray[Any], rows: range) -> list[Rule]:
    rules = []
    for i, row in zip(rows, matrix[rows], strict=True):
        name, *attributes = [_COLUMNS[column] for column in np.flatnonzero(row)] or [""]
        if i % 4:
            allowed: tuple[str, ...] = (LOOKS[i % 4 - 1],)
        else:
            allowed = ("Number/Position",) if name == "Constant" else ("Number", "Position")
        if name not in RULE_NAMES or "/".join(attributes) not in allowed:
            raise ValueError(
                f"row {i} of 'meta_matrix', {row.tolist()}, is no rule on {allowed[0]}"
            )
        rules.append(Rule(name, "/".join(attributes)))
    return rules


def _structure(layout: Layout) -> list[str]:
    parts = [token for c in layout.components for token in (c.name, c.arrangement, "/", "/")]
    return ["Scene", layout.structure, *parts, "/", "/"]


def original_arrays(
    images: Pixels, target: int, layout: str, rules: tuple[tuple[Rule, ...], ...], mesh: bool
) -> dict[str, Any]:
    """Return the keys that the original generators write, as far as they are known."""
    image = images.reshape(PGM_SHAPE) if layout == "pgm" and images.shape[-1] == SIDE else images
    arrays: dict[str, Any] = {
        "image": image,
        "target": np.int64(target),
        "predict": np.int64(target),
    }
    if layout in LAYOUTS:
        arrays["structure"] = np.array(
            _structure(LAYOUTS[layout].with_mesh if mesh else LAYOUTS[layout]), "S"
        )
        arrays["meta_structure"] = np.isin(np.arange(21), LAYOUTS[layout].flags).astype(np.uint8)
    if rules:
        matrix = np.zeros((MAX_RULES + 4 * mesh, len(_COLUMNS)), np.uint8)
        for c, own in enumerate(rules):
            first = MAX_RULES if mesh and c == len(rules) - 1 else 4 * c
            for i, rule in enumerate(own, first):
                matrix[i] = [name in (rule.name, *rule.attribute.split("/")) for name in _COLUMNS]
        arrays |= {"meta_matrix": matrix, "meta_target": matrix.max(axis=0)}
    return arrays
