"""The parquet files of the Hugging Face dataset HuggingFaceM4/RAVEN."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from rpmlib.data.io.npz_format import Arrays
from rpmlib.puzzles.drawing import SIDE, Pixels

MAX_ROW_BYTES = 8 << 20
_REQUIRED = ("panels", "choices", "target", "id")
_OPTIONAL = ("metadata", "meta_matrix", "meta_structure")  # `structure` is cut short in these files


def parquet_rows(name: str, source: Path | IO[bytes]) -> Iterator[dict[str, Any]]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise ValueError(f"{name}: parquet files need `pip install pyarrow pillow`") from error
    try:
        file = pyarrow.parquet.ParquetFile(source, buffer_size=1 << 20)
        present = file.schema_arrow.names
        if missing := [column for column in _REQUIRED if column not in present]:
            raise ValueError(f"it lacks the columns {missing}")
        for group in map(file.metadata.row_group, range(file.num_row_groups)):
            if group.total_byte_size > MAX_ROW_BYTES * max(group.num_rows, 1):
                raise ValueError(f"its rows pass the limit of {MAX_ROW_BYTES:,} bytes each")
        columns = [column for column in _REQUIRED + _OPTIONAL if column in present]
        for batch in file.iter_batches(batch_size=32, columns=columns):
            yield from batch.to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise ValueError(f"{name}: it is no readable parquet file of puzzles: {error}") from error


def row_arrays(row: dict[str, Any]) -> Arrays:
    """Return a row as the arrays that its npz file would hold."""
    arrays = {
        key: np.array(row[key]) for key in ("target", *_OPTIONAL[1:]) if row.get(key) is not None
    }
    for column in ("panels", "choices"):
        if len(row[column] or ()) != 8:
            raise ValueError(f"{column!r} has {len(row[column] or ())} pictures; expected 8")
    pictures = [_decode(picture) for picture in row["panels"] + row["choices"]]
    return {key: array.squeeze() for key, array in arrays.items()} | {"image": np.stack(pictures)}


def _decode(picture: dict[str, Any]) -> Pixels:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(picture["bytes"])) as image:
            if image.size != (SIDE, SIDE):
                raise ValueError(f"a picture has size {image.size}; expected {(SIDE, SIDE)}")
            return np.asarray(image.convert("L"))
    except (OSError, TypeError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"a picture cannot be decoded ({error})") from error
