"""Tell the puzzles from the files that scripts leave beside them: labels and resized copies."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rpmlib.data.records import NO_SPLIT, NO_TARGET, UNKNOWN_LAYOUT
from rpmlib.puzzles.drawing import SIDE


def dataset_side(sides: NDArray[np.uint16]) -> int:
    """Return the size of a dataset's own panels: the generators' or, without those, the largest."""
    return SIDE if SIDE in sides else int(sides.max(initial=0))


def without_copies(pieces: NDArray[np.void], rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """Where a folder has one puzzle twice, pixel for pixel, keep the file with the shorter name."""
    rows = rows[np.argsort(pieces["record"]["name_length"][rows], kind="stable")]
    copies = _table(pieces, rows, "ordered_hash").drop(columns="layout").duplicated()
    return np.sort(rows[~copies.to_numpy()])


def accompany(
    pieces: NDArray[np.void], odd: NDArray[np.intp], puzzles: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Say of each odd piece whether it belongs to one of the puzzles.

    It does if they agree in number, in layout or else folder, and in the split and the target
    as far as the odd piece gives them.
    """
    owners = _table(pieces, puzzles).drop_duplicates()
    pairs = _table(pieces, odd).assign(row=odd).merge(owners, on="number", suffixes=("", "_own"))
    agree = np.where(
        pairs["layout"] == UNKNOWN_LAYOUT,
        pairs["folder"] == pairs["folder_own"],
        pairs["layout"] == pairs["layout_own"],
    )
    for name, unstated in (("split", NO_SPLIT), ("target", NO_TARGET)):
        agree = agree & ((pairs[name] == pairs[f"{name}_own"]) | (pairs[name] == unstated))
    return np.isin(odd, pairs["row"][agree])


def _table(pieces: NDArray[np.void], rows: NDArray[np.intp], *more: str) -> pd.DataFrame:
    names = ("number", "layout", "split", "target", *more)
    columns = {name: pieces["record"][name][rows] for name in names}
    return pd.DataFrame(columns | {"folder": pieces["folder"][rows]})
