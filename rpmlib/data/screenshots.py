"""What happens to a puzzle's pictures in a screenshot, for testing a solver."""

import zlib
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from numpy.typing import ArrayLike

from rpmlib.data.collection import Puzzles
from rpmlib.data.puzzle import Blob, Store
from rpmlib.puzzles.drawing import SIDE, Pixels

# From a puzzle's (16, 160, 160) panels, and a generator for what differs from puzzle to puzzle.
Change = Callable[[Pixels, np.random.Generator], Pixels]


def _pixels(panels: ArrayLike) -> Pixels:
    return np.asarray(panels, np.uint8)


def moved(
    panels: Pixels,
    rng: np.random.Generator,
    shift: float = 0,
    scale: float = 1,
    stretch: float = 1,
    jitter: float = 0,
) -> Pixels:
    """Scale about the centre, shift along a random diagonal, and then each panel on its own."""
    scales = np.array([scale * stretch, scale])
    shared = (1 - scales) * (SIDE - 1) / 2 + shift * rng.choice([-1, 1], 2)
    offsets = shared + rng.uniform(-jitter, jitter, (len(panels), 2))
    matrices = [np.column_stack([np.diag(scales), offset]) for offset in offsets]
    pairs = zip(panels, matrices, strict=True)
    return _pixels([cv2.warpAffine(x, m, (SIDE, SIDE), borderValue=(255,)) for x, m in pairs])


def toned(panels: Pixels, _: object, gain: float = 1, lift: float = 0) -> Pixels:
    return _pixels(np.rint(gain * panels.astype(np.float32) + 255 * lift).clip(0, 255))


def shrunk(panels: Pixels, _: object, side: int) -> Pixels:
    small = (cv2.resize(x, (side, side), interpolation=cv2.INTER_AREA) for x in panels)
    return _pixels([cv2.resize(x, (SIDE, SIDE)) for x in small])


def compressed(panels: Pixels, _: object, quality: int) -> Pixels:
    _, jpeg = cv2.imencode(".jpg", panels.reshape(-1, SIDE), [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)).reshape(panels.shape)


def framed(panels: Pixels, _: object) -> Pixels:
    return np.pad(panels[:, 2:-2, 2:-2], [(0, 0), (2, 2), (2, 2)])


def all_at_once(panels: Pixels, rng: np.random.Generator) -> Pixels:
    panels = moved(panels, rng, rng.uniform(0, 3), rng.uniform(0.92, 1.05), jitter=2)
    return compressed(toned(shrunk(panels, rng, 120), rng, gain=0.95), rng, 75)


# Lengths are in pixels of a panel of 160.
CHANGES: dict[str, Change] = {
    "shifted by 2 px": partial(moved, shift=2),
    "shifted by 5 px": partial(moved, shift=5),
    "each panel by up to 3 px": partial(moved, jitter=3),
    "scaled by 0.9": partial(moved, scale=0.9),
    "scaled by 1.1": partial(moved, scale=1.1),
    "3% wider": partial(moved, stretch=1.03),
    "5% darker": partial(toned, lift=-0.05),
    "5% lighter": partial(toned, lift=0.05),
    "shrunk to 96 px": partial(shrunk, side=96),
    "JPEG of quality 50": partial(compressed, quality=50),
    "with a black border": framed,
    "several at once": all_at_once,
}


def changed(puzzles: Puzzles, change: Change) -> Puzzles:
    """Return the same puzzles with other pictures. Their symbols and answers stay."""
    records, rng, blob = puzzles.records(), np.random.default_rng(0), bytearray()
    for record, puzzle in zip(records, puzzles, strict=True):
        panels = np.asarray(change(puzzle.images.copy(), rng))
        if panels.shape != puzzle.images.shape or panels.dtype != np.uint8:
            raise ValueError(
                f"a change gave {panels.dtype} {panels.shape}; expected uint8 {puzzle.images.shape}"
            )
        name, pixels = puzzle.name.encode(), zlib.compress(panels.tobytes(), 1)
        record["start"], record["name_length"] = len(blob), len(name)
        record["pixels_length"], record["side"], record["turn"] = len(pixels), SIDE, 0
        blob += name + pixels
    return Puzzles(Store(puzzles.name, records, Blob(bytes(blob))))
