"""Write puzzles in the original folder format."""

import errno
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np

from rpmlib.data.io.npz_format import original_arrays
from rpmlib.data.io.xml_format import format_xml
from rpmlib.data.puzzle import Puzzle
from rpmlib.progress import progress_bar


def export_puzzles(puzzles: Iterable[Puzzle], count: int, folder: str | PathLike[str]) -> None:
    root = Path(folder).expanduser()

    def npz_path(puzzle: Puzzle) -> Path:
        if puzzle.layout == "pgm":
            return root / "pgm" / f"PGM_exported_{puzzle.split}_{puzzle.number}.npz"
        return root / puzzle.layout / f"RAVEN_{puzzle.number}_{puzzle.split}.npz"

    for path in map(npz_path, puzzles):
        for taken in filter(Path.exists, (path, path.with_suffix(".xml"))):
            raise FileExistsError(errno.EEXIST, "export does not overwrite files", str(taken))
    with progress_bar("exporting", count, "puzzles") as bar:
        for puzzle in puzzles:
            path = npz_path(puzzle)
            path.parent.mkdir(parents=True, exist_ok=True)
            images = puzzle.original_images
            known = puzzle.target, puzzle.layout, puzzle.rules, puzzle.has_mesh
            np.savez_compressed(path, **original_arrays(images, *known))
            if puzzle.symbols is not None:
                path.with_suffix(".xml").write_bytes(format_xml(puzzle.symbols))
            bar.update()
