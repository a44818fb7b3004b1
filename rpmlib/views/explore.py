"""Pictures and tables of a dataset as a whole."""

from collections.abc import Iterable, Mapping

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from rpmlib.data.collection import Puzzles
from rpmlib.puzzles.layouts import GREYS, SHORT_NAMES, SIZES, TYPE_NAMES
from rpmlib.puzzles.symbols import LOOKS, RULE_NAMES
from rpmlib.puzzles.vote import majority_vote
from rpmlib.puzzles.words import rules_in_words
from rpmlib.training.evaluation import accuracy_table
from rpmlib.views.puzzle import show_puzzle
from rpmlib.views.style import BLUE, MAGNITUDE, NO_MATCH, accuracy_bars, new_figure, notice, picture


def annotated(puzzles: Puzzles) -> Puzzles:
    """Keep the puzzles whose entities are known: generated ones, and files with XML."""
    return puzzles[puzzles.has_entities]


def show_layouts(puzzles: Puzzles) -> Figure:
    """Draw a panel from each of three puzzles of each layout."""
    if not puzzles:
        return notice(NO_MATCH)
    layouts = puzzles.counts().index
    figure, axes = new_figure(1.4 * len(layouts), 4.4, 3, len(layouts), squeeze=False)
    for column, layout in zip(axes.T, layouts, strict=True):
        for i, puzzle in enumerate(puzzles.select(layout=layout)[:3]):
            picture(column[i], puzzle.images[0], "" if i else layout)
    return figure


def show_rule(puzzles: Puzzles, rule: str, layout: str) -> Figure:
    """Draw the plainest puzzle with a rule such as "Arithmetic on Size", and print its rules."""
    with_rule = puzzles.select(layout=layout, rule=rule)
    if not with_rule:
        return notice(f"No puzzle matches: {puzzles.name} has no {layout} puzzle with {rule}.")
    others = (with_rule.column("rules") > 0).sum(axis=1) + ~with_rule.column("uniform")[:, 0]
    puzzle = with_rule[int(others.argmin())]
    assert puzzle.symbols is not None
    print("\n".join(rules_in_words(puzzle.symbols)))
    return show_puzzle(puzzle, reveal=True, title=f"{rule} ({SHORT_NAMES[puzzle.layout]})")


def rule_shares(puzzles: Puzzles) -> pd.DataFrame:
    """Return the percentage of components, by attribute (rows), that have each rule (columns)."""
    listed = [rule for puzzle in puzzles for own in puzzle.rules for rule in own]
    if not listed:
        return pd.DataFrame(columns=RULE_NAMES)
    rules = pd.DataFrame(listed)
    counts = pd.crosstab(rules["attribute"], rules["name"])
    counts = counts.reindex(["Number/Position", "Number", "Position", *LOOKS], columns=RULE_NAMES)
    return (100 * counts / (len(rules) / 4)).where(counts > 0).rename_axis(index=None, columns=None)


def plot_rules(shares: pd.DataFrame) -> Figure:
    if shares.empty:
        return notice(NO_MATCH)
    figure, axes = new_figure(7, 3.2)
    label = {"label": "% of components"}
    sns.heatmap(
        shares, vmin=0, annot=True, fmt=".0f", cmap=MAGNITUDE, linewidths=2, cbar_kws=label, ax=axes
    )
    axes.grid(visible=False)
    return figure


def plot_attributes(puzzles: Puzzles) -> Figure:
    """Draw how often each level occurs among the contexts' entities."""
    groups = [
        group for p in puzzles if p.symbols for panel in p.symbols.panels[:8] for group in panel
    ]
    if not groups:
        return notice(NO_MATCH)
    levels = {look: [level for group in groups for level in getattr(group, look)] for look in LOOKS}
    levels["Number"] = [len(group.Position) for group in groups]
    ticks: dict[str, Mapping[int, object]] = {
        "Type": TYPE_NAMES,
        "Size": dict(enumerate(SIZES)),
        "Color": {level: level for level in range(len(GREYS))},
        "Number": {count: count for count in range(1, 10)},
    }
    captions = {"Color": "Color (0 is white)", "Number": "Number (a component)"}
    figure, row = new_figure(10.5, 2.7, 1, 4)
    for axes, (name, values) in zip(row, levels.items(), strict=True):
        shares = 100 * pd.Series(values).value_counts(normalize=True).reindex(
            list(ticks[name]), fill_value=0
        )
        axes.bar([str(label) for label in ticks[name].values()], shares, color=BLUE)
        axes.set_title(captions.get(name, name))
        axes.grid(axis="x", visible=False)
    row[0].set_ylabel("share (%)")
    row[0].tick_params(axis="x", rotation=35)
    return figure


def vote_accuracy(datasets: Iterable[Puzzles]) -> pd.DataFrame:
    """Return the majority vote's accuracy, by dataset and layout, with 95% intervals."""
    tables = {}
    for puzzles in map(annotated, datasets):
        table = puzzles.table()
        table["correct"] = [
            majority_vote(p.symbols.panels[8:]) == p.target for p in puzzles if p.symbols
        ]
        name = f"{puzzles.name} (yours)" if puzzles.name in tables else puzzles.name
        tables[name] = accuracy_table(table)
    return pd.concat(tables, names=["dataset", "layout"])


def plot_by_dataset(table: pd.DataFrame, label: str) -> Figure:
    """Draw accuracy tables, stacked by dataset as `vote_accuracy` returns them."""
    if table.empty:
        return notice(NO_MATCH)
    figure, axes = new_figure(10, 3.5)
    accuracy_bars(axes, table.reset_index(), "layout", "dataset")
    axes.set(xlabel="layout", ylabel=label)
    for text in figure.legend(loc="outside upper center", ncols=5).get_texts():
        text.set_parse_math(False)
    return figure
