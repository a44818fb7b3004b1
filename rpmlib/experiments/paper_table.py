"""Any set of runs as a table in the papers' form: methods by layouts."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import pandas as pd

from rpmlib.config import as_list, check_names
from rpmlib.experiments.published import published_by_name, published_for
from rpmlib.experiments.results import Results, Rows, settings_apart
from rpmlib.experiments.tables import NO_VALUE, Part, Table, without_dataset
from rpmlib.experiments.titles import facts_of, spelled_out, varying
from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.training.runs import Run, as_run

_NOTE = "Test accuracy in percent, with the standard deviation over seeds; the best is in bold"


def paper_table(
    runs: Results | Rows | Iterable[Run | str | PathLike[str]],
    published: bool | str | Iterable[str] = True,
    title: str = "",
) -> Table:
    """Take a sweep's results, a mapping from labels to runs, or runs, which are grouped by seed.

    Published rows are marked with a dagger, and are never the best: their conditions differ. They
    are those of the runs' own designs and, if `published` names some, those too.
    """
    if not isinstance(runs, Results):
        runs = Results(runs if isinstance(runs, Mapping) else _by_method(map(as_run, runs)))
    more = [] if isinstance(published, bool) else as_list(published)
    check_names(more, published_by_name().index.unique(), "published row")
    parts, numbers = [], []
    for conditions, labels in runs.groups().items():
        rows = dict(zip(without_dataset(labels), (runs.rows[x] for x in labels), strict=True))
        by_seed = {name: _accuracies(own) for name, own in rows.items()}
        means = pd.DataFrame({name: table.mean() for name, table in by_seed.items()}).T
        spreads = pd.DataFrame({name: table.std() for name, table in by_seed.items()}).T
        theirs = _published(list(rows.values()), more if published else None, means.columns)

        cells = means.map("{:.1f}".format) + spreads.map(lambda x: f" ± {x:.1f}" * pd.notna(x))
        cells.insert(0, "seeds", [str(len(own)) for own in rows.values()])
        unread = [own[0].metrics.get("unread") for own in rows.values()]
        if None not in unread:
            cells["unread"] = list(map(str, unread))
        daggers = theirs.map("{:.1f}".format, na_action="ignore").rename(lambda name: f"{name} †")
        cells = pd.concat([cells, daggers]).fillna(NO_VALUE).astype(str)
        best = (means.round(1) == means.round(1).max()).reset_index(drop=True).stack()
        heading = f"{conditions}. {_NOTE}" + ". † As published, at full size" * (len(theirs) > 0)
        parts.append(Part(heading, cells.reset_index(names="method"), list(best[best].index)))

        ours = means.join(spreads.add_suffix(" sd")).assign(seeds=list(map(len, rows.values())))
        if None not in unread:
            ours["unread"] = unread
        both = pd.concat([ours.assign(published=False), theirs.assign(published=True)])
        numbers.append(both.reset_index(names="method").assign(conditions=conditions))
    if not parts:
        raise ValueError("there is no finished run to put in a table")
    return Table(title or runs.title, pd.concat(numbers, ignore_index=True), parts)


def _accuracies(runs: list[Run]) -> pd.DataFrame:
    """Return (seeds, layouts), with the accuracy on all of them first."""
    table = pd.DataFrame([run.accuracy["accuracy"] for run in runs])
    return table[["all", *table.columns.drop("all")]]


def _published(rows: list[list[Run]], more: list[str] | None, columns: Any) -> pd.DataFrame:
    first, table = rows[0][0], published_by_name()
    table = table[table["dataset"] == DATASET_TITLES.get(first.settings["dataset"])]
    if more is None or table.empty:
        return pd.DataFrame(columns=columns, dtype=float)
    names = [name for own in rows for name in published_for(own[0]).index] + more
    found = table.loc[[name for name in dict.fromkeys(names) if name in table.index]]
    if first.settings["layouts"] != "all":  # theirs is over all seven
        found = found.drop(columns="all")
    return found.reindex(columns=columns)


def _by_method(runs: Iterable[Run]) -> dict[str, list[Run]]:
    """Gather runs that differ only in their seed. Name each row by its model and what sets it
    apart from the others of that model."""
    groups: list[list[Run]] = []
    for run in runs:
        if same := [group for group in groups if not settings_apart(run, group[0])]:
            same[0].append(run)
        else:
            groups.append([run])
    rows: dict[str, list[Run]] = {}
    for group in groups:
        name, own = group[0].model_title, facts_of(group[0])
        others = [facts_of(other[0]) for other in groups if other[0].model_title == name]
        label = ", ".join([name, *spelled_out(own, varying(others) - {"seed"})])
        rows[f"{label} ({len(rows) + 1})" if label in rows else label] = group
    return rows
