"""A-I-RAVEN's ten regimes, which test whether a rule carries over to another attribute.

A regime is I-RAVEN with one or two attributes that obey a single rule in training and
validation, and never that rule in the test.
"""

from typing import NamedTuple

from rpmlib.puzzles.layouts import Layout
from rpmlib.puzzles.symbols import Rule


class Regime(NamedTuple):
    held_out: tuple[str, ...]  # Position stands for the one rule on Number or Position
    trained_rule: str = "Constant"

    def allows(self, rule: Rule, test: bool) -> bool:
        attribute = "Position" if rule.attribute.startswith("Number") else rule.attribute
        return attribute not in self.held_out or (rule.name == self.trained_rule) != test

    def shifts(self, layout: Layout) -> bool:
        """Say whether a layout's test differs from its training. A lone shape cannot move."""
        return self.held_out != ("Position",) or len(layout.slots) > len(layout.components)


REGIMES = {
    "airaven_color": Regime(("Color",)),
    "airaven_size": Regime(("Size",)),
    "airaven_type": Regime(("Type",)),
    "airaven_position": Regime(("Position",)),
    "airaven_color_size": Regime(("Color", "Size")),
    "airaven_color_type": Regime(("Color", "Type")),
    "airaven_size_type": Regime(("Size", "Type")),
    "airaven_color_progression": Regime(("Color",), "Progression"),
    "airaven_color_arithmetic": Regime(("Color",), "Arithmetic"),
    "airaven_color_distribute_three": Regime(("Color",), "Distribute_Three"),
}
