"""Make puzzle i of a layout."""

from rpmlib.puzzles.candidates import VARIANT_TITLES, draw_candidates
from rpmlib.puzzles.layouts import Layout
from rpmlib.puzzles.regimes import REGIMES
from rpmlib.puzzles.rng import Rng
from rpmlib.puzzles.rules import draw_matrix
from rpmlib.puzzles.symbols import Symbols

MESH_DATASET = "iraven_mesh"
DATASET_TITLES = VARIANT_TITLES | {MESH_DATASET: "I-RAVEN-Mesh"}
DATASET_TITLES |= {
    name: f"A-I-RAVEN {name.removeprefix('airaven_').replace('_', '-')}" for name in REGIMES
}


def make_puzzle(
    dataset: str, layout: Layout, number: int, seed: int | str, test: bool = False
) -> tuple[Symbols, int]:
    """Return a puzzle and the index of its answer.

    The context is drawn before anything depends on the candidates, so the three standard
    datasets share it, and the mesh lies over the same shapes. Only a regime cares whether this is
    a `test` puzzle.
    """
    rng = Rng(f"{seed}/{layout.name}/{number}")
    regime, variant = REGIMES.get(dataset), dataset if dataset in VARIANT_TITLES else "iraven"
    if dataset == MESH_DATASET:
        layout = layout.with_mesh
    matrices = [draw_matrix(rng, component, regime, test) for component in layout.components]
    context = list(zip(*[matrix.cells[:8] for matrix in matrices], strict=True))
    candidates, target = draw_candidates(rng, variant, matrices)
    rules = tuple([tuple([law.rule for law in matrix.laws]) for matrix in matrices])
    uniform = tuple([matrix.uniform for matrix in matrices])
    return Symbols(layout, rules, uniform, (*context, *candidates)), target
