"""Draw panels, pixel for pixel like the original datasets.

Work is done in ink, where 0 is background; a finished panel is 255 - ink. Each entity is
rasterised once, on first use, so that drawing a panel is a few small copies.
"""

import math
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from rpmlib.puzzles.layouts import ANGLES, GREYS, LINES, SIZES, TYPE_NAMES, Layout, Slot
from rpmlib.puzzles.symbols import unpack_entity, unpack_mesh

SIDE = 160
Pixels = NDArray[np.uint8]
Box = tuple[slice, slice]

_FILL, _EDGE = 1, 2


def draw(layout: Layout, panels: Sequence[Sequence[int]], meshes: Sequence[int] = ()) -> Pixels:
    """Return (len(panels), 160, 160) pixels for panels packed by `pack_panel` and `pack_mesh`."""
    ink = np.zeros((len(panels), SIDE, SIDE), np.uint8)
    nested = layout.structure == "Out_In"  # elsewhere, the boxes of two entities never meet
    for canvas, codes in zip(ink, panels, strict=True):
        for code in codes:
            if not code:
                break
            box, sprite = _sprite(layout, code)
            if nested and code != codes[0]:
                cv2.copyTo(sprite, sprite, canvas[box])  # its own mask: replaces where it has ink
            else:
                canvas[box] = sprite
    if layout.structure == "Left_Right":
        ink[:, :, SIDE // 2] = 255
    elif layout.structure == "Up_Down":
        ink[:, SIDE // 2] = 255
    for canvas, bits in zip(ink, meshes, strict=False):
        if bits:
            _draw_mesh(canvas, bits)
    return np.invert(ink, out=ink)


def _draw_mesh(canvas: Pixels, bits: int) -> None:
    """Each line is three pixels wide, and its middle runs one pixel past either end."""
    for slot in unpack_mesh(bits).Position:
        top, left, bottom, right = (int(SIDE * end) for end in LINES[slot])
        canvas[top - 1 : bottom + 2, left : right + 1] = 255
        canvas[top : bottom + 1, left - 1 : right + 2] = 255


def resize(panels: Pixels, out: Pixels) -> None:
    """Resize square panels into a contiguous `out`, (N, S, S), as every model gets them."""
    side, size = panels.shape[-1], out.shape[-1]
    if side % size == 0:  # no average crosses a panel's edge, so all can go as one tall picture
        panels, out = panels.reshape(1, -1, side), out.reshape(1, -1, size)
    for panel, small in zip(panels, out, strict=True):
        cv2.resize(panel, small.shape[::-1], small, interpolation=cv2.INTER_AREA)


def outline(side: float, shape: int, size: int) -> tuple[tuple[int, int], ...]:
    """Return the corners (x, y) from the centre; for a circle, one point on its rim."""
    half = SIDE / 2 * side
    r = int(half * SIZES[size])
    p, q = int(r / 2 * math.sqrt(3)), int(r / 2)
    match TYPE_NAMES[shape]:
        case "triangle":
            return (0, -r), (p, q), (-p, q)
        case "square":
            s = int(half / 2 * math.sqrt(2) * SIZES[size])
            return (-s, -s), (-s, s), (s, s), (s, -s)
        case "pentagon":
            e, f = int(r * math.cos(math.pi / 10)), int(r * math.sin(math.pi / 10))
            u, v = int(r * math.sin(math.pi / 5)), int(r * math.cos(math.pi / 5))
            return (0, -r), (-e, -f), (-u, v), (u, v), (e, -f)
        case "hexagon":
            return (0, -r), (-p, -q), (-p, q), (0, r), (p, q), (p, -q)
    return ((r, 0),)


@cache
def _sprite(layout: Layout, code: int) -> tuple[Box, Pixels]:
    slot, shape, size, color, angle = unpack_entity(code)
    box, by_color = _rotated(layout.slots[slot], shape, size, angle)
    return box, by_color[color]


@cache
def _rotated(slot: Slot, shape: int, size: int, angle: int) -> tuple[Box, Pixels]:
    """Rasterise one figure in all ten colours, and return the box of the canvas that it fills."""
    cx, cy = int(SIDE * slot.column), int(SIDE * slot.row)
    corners = np.array(outline(slot.side, shape, size), np.int32)
    upright = np.zeros((SIDE, SIDE), np.uint8)
    if len(corners) == 1:
        cv2.circle(upright, (cx, cy), int(corners[0, 0]), _FILL, -1)
        cv2.circle(upright, (cx, cy), int(corners[0, 0]), _EDGE, 2)
    else:
        corners += (cx, cy)
        cv2.fillConvexPoly(upright, corners, _FILL)
        cv2.polylines(upright, [corners], True, _EDGE, 2)

    reach = int(SIDE / 2 * slot.side * SIZES[size]) + 3
    box = tuple(slice(max(c - reach, 0), min(c + reach + 1, SIDE)) for c in (cy, cx))
    y, x = np.ogrid[box]
    # OpenCV 4's fixed-point warpAffine, which made the datasets. OpenCV 5 rounds otherwise.
    c, s = math.cos(math.radians(ANGLES[angle])), math.sin(math.radians(ANGLES[angle]))
    across = (_fixed(c * x) + _fixed(-s * y + cx - c * cx + s * cy) + 16) >> 5
    down = (_fixed(s * x) + _fixed(c * y + cy - s * cx - c * cy) + 16) >> 5
    padded = cv2.copyMakeBorder(upright, SIDE, SIDE, SIDE, SIDE, cv2.BORDER_CONSTANT).ravel()
    first = ((down >> 5) + SIDE) * 3 * SIDE + (across >> 5) + SIDE
    fill, edge = np.zeros((2, *first.shape), np.int32)
    for dy, weight_y in enumerate((32 - (down & 31), down & 31)):
        for dx, weight_x in enumerate((32 - (across & 31), across & 31)):
            source, weight = padded[first + dy * 3 * SIDE + dx], weight_y * weight_x
            fill += weight * (source == _FILL)
            edge += weight * (source == _EDGE)
    inks = 255 - np.array(GREYS, np.int32)[:, None, None]
    left, top, width, height = cv2.boundingRect((fill + edge > 0).astype(np.uint8))
    inked = np.s_[top : top + height, left : left + width]
    sprites = ((inks * fill[inked] + (255 * edge[inked] + 512)) >> 10).astype(np.uint8)
    top, left = top + box[0].start, left + box[1].start
    return (slice(top, top + height), slice(left, left + width)), sprites


def _fixed(values: NDArray[np.float64]) -> NDArray[np.int32]:
    return np.rint(1024 * values).astype(np.int32)
