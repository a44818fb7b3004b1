"""The XML file that stands beside each puzzle's npz: read it, and write it."""

import json
import xml.etree.ElementTree as ET
from functools import cache

from rpmlib.puzzles.layouts import GREYS, LAYOUTS, LINES, MESH, SIZES, Component, Layout
from rpmlib.puzzles.symbols import Group, Rule, Symbols, pack_rules, unpack_rules

_UNIFORM = "3"  # Uniformity is a draw from 0 to 3, and only the last means true
_LOOKS = Group._fields[1:]


class _NoDoctype(ET.TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        raise ValueError("it has a DOCTYPE, whose entities could expand without limit")


def parse_xml(text: bytes) -> Symbols:
    """Read the panels and rules, but never `Modified_attributes`, which gives the answer away."""
    try:
        root = ET.fromstring(text, ET.XMLParser(target=_NoDoctype()))
    except (ET.ParseError, LookupError) as error:
        raise ValueError(f"it is not well-formed XML ({error})") from error
    panels = [list(panel.iter("Layout")) for panel in root.iter("Panel")]
    if len(panels) != 16:
        raise ValueError(f"it has {len(panels)} panels; expected 16")
    layout = _layout_of(panels[0])
    if any(_layout_of(panel) is not layout for panel in panels):
        raise ValueError("its panels differ in layout")
    groups = tuple(tuple(map(_group, layout.components, panel)) for panel in panels)
    uniform = tuple(node.get("Uniformity") == _UNIFORM for node in panels[0])
    return Symbols(layout, _rules(root, layout), uniform, groups)


def _layout_of(nodes: list[ET.Element]) -> Layout:
    names = [node.get("name") for node in nodes]
    for plain in LAYOUTS.values():
        layout = plain.with_mesh if MESH.arrangement in names else plain
        if names == [component.arrangement for component in layout.components]:
            return layout
    raise ValueError(f"its components {names} are none of the seven layouts")


def _rules(root: ET.Element, layout: Layout) -> tuple[tuple[Rule, ...], ...]:
    rules = tuple(
        tuple(Rule(node.get("name", ""), node.get("attr", "")) for node in group)
        for group in root.iter("Rule_Group")
    )
    try:
        valid = len(rules) == len(layout.components) and unpack_rules(pack_rules(rules)) == rules
    except (ValueError, IndexError):
        valid = False
    if not valid or (layout.has_mesh and any(rule.name != "Constant" for rule in rules[-1][1:])):
        raise ValueError(f"it should have four known rules for each component, but has {rules}")
    return rules


def _group(component: Component, node: ET.Element) -> Group:
    entities = node.findall("Entity")
    if not 1 <= len(entities) <= len(component.slots):
        raise ValueError(f"a {component.arrangement} component has {len(entities)} entities")
    # Files are taken as they are: any level that can be drawn is accepted in any component.
    drawable = component.levels | {"Size": range(len(SIZES)), "Color": range(len(GREYS))}
    columns = [tuple(_slot(component, entity.get("bbox", "")) for entity in entities)]
    for look in _LOOKS:
        texts = [entity.get(look, "") for entity in entities]
        if not all(text.isdecimal() and int(text) in drawable[look] for text in texts):
            raise ValueError(f"an entity's {look} is out of range: {texts}")
        columns.append(tuple(map(int, texts)))
    return Group(*columns)


@cache
def _slot(component: Component, bbox: str) -> int:
    try:
        return _boxes(component).index(json.loads(bbox))
    except ValueError:
        raise ValueError(f"bbox {bbox[:80]!r} is no slot of {component.arrangement}") from None


def _boxes(component: Component) -> list[list[float]]:
    if component is MESH:
        return [list(ends) for ends in LINES]
    return [[slot.row, slot.column, slot.side, slot.side] for slot in component.slots]


@cache
def _boxes_as_text(component: Component) -> list[str]:
    return [str(box) for box in _boxes(component)]


def format_xml(puzzle: Symbols) -> bytes:
    """Write the original format, without `mask` and `real_bbox`."""
    return bytes(ET.tostring(xml_tree(puzzle)))


def xml_tree(puzzle: Symbols) -> ET.Element:
    root = ET.Element("Data")
    panels = ET.SubElement(root, "Panels")
    for panel in puzzle.panels:
        struct = ET.SubElement(
            ET.SubElement(panels, "Panel"), "Struct", name=puzzle.layout.structure
        )
        for c, (component, group) in enumerate(zip(puzzle.layout.components, panel, strict=True)):
            boxes = _boxes_as_text(component)
            node = ET.SubElement(
                ET.SubElement(struct, "Component", id=str(c), name=component.name),
                "Layout",
                Number=str(len(group.Position) - 1),
                Position=f"[{', '.join(boxes)}]",
                Uniformity=_UNIFORM if puzzle.uniform[c] else "0",
                name=component.arrangement,
            )
            for slot, *levels in zip(*group, strict=True):
                looks = dict(zip(_LOOKS, map(str, levels), strict=True))
                ET.SubElement(node, "Entity", looks, bbox=boxes[slot])
    groups = ET.SubElement(root, "Rules")
    for c, rules in enumerate(puzzle.rules):
        node = ET.SubElement(groups, "Rule_Group", id=str(c))
        for rule in rules:
            ET.SubElement(node, "Rule", attr=rule.attribute, name=rule.name)
    return root
