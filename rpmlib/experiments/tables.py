"""Write a table of results as text, HTML, CSV, Markdown or LaTeX. Labels stay text in each."""

import html
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

import pandas as pd

from rpmlib import workspace
from rpmlib.config import check_names
from rpmlib.puzzles.generator import DATASET_TITLES

NO_VALUE = "–"
_LATEX = {char: rf"\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    NO_VALUE: "--",
    # After a line's end, these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
}
_FORMATS = {"difference": "{:+.1f}", "lr": "{:g}"}
_FORMATS |= dict.fromkeys(["parameters", "steps", "unread"], "{:,.0f}")


class Part(NamedTuple):
    """Rows that share their conditions, with the cells as people read them."""

    heading: str
    cells: pd.DataFrame
    bold: Collection[tuple[Any, str]] = ()  # (index, column)


@dataclass(frozen=True)
class Table:
    """`numbers` is what a CSV file gets. The other forms show the `parts`."""

    title: str
    numbers: pd.DataFrame
    parts: list[Part]

    def export(self, file: str | PathLike[str]) -> None:
        """Write it as .csv, .md or .tex."""
        path = workspace.locate(file)
        check_names([path.suffix.lower()], WRITERS, "kind of table")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(WRITERS[path.suffix.lower()](self), encoding="utf-8")

    def __repr__(self) -> str:
        parts = [f"{part.heading}\n{part.cells.to_string(index=False)}" for part in self.parts]
        return "\n\n".join([self.title, *parts]).strip()

    def _repr_html_(self) -> str:
        body = f"<b>{html.escape(self.title)}</b>"
        for part in self.parts:
            # Plain tags, since Jupyter drops a style sheet from a notebook that it does not trust.
            cells = _marked(part, html.escape, "<b>{}</b>").to_html(index=False, escape=False)
            body += f"<p><i>{html.escape(part.heading)}</i></p>{cells}"
        return f'<div class="mathjax_ignore tex2jax_ignore">{body}</div>'


def _marked(part: Part, escape: Callable[[str], str], bold: str) -> pd.DataFrame:
    cells = part.cells.map(escape)
    for place in part.bold:
        cells.loc[place] = bold.format(cells.loc[place])
    return cells.rename(columns=escape)


def as_csv(table: Table) -> str:
    rounded = table.numbers.round({name: 3 for name in table.numbers if name != "lr"})
    # A spreadsheet would take such text for a formula. The apostrophe is its mark for text.
    guarded = rounded.replace(r"^(?=\s*[=+\-@])", "'", regex=True)
    return str(guarded.to_csv(index=False, lineterminator="\n"))


def markdown_text(words: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(words.split()))


def as_markdown(table: Table) -> str:
    blocks = [f"**{markdown_text(table.title)}**"] if table.title else []
    for part in table.parts:
        cells = _marked(part, markdown_text, "**{}**")
        lines = [cells.columns, ["---"] * len(cells.columns), *cells.to_numpy()]
        blocks += [
            f"*{markdown_text(part.heading)}*",
            "\n".join(f"| {' | '.join(x)} |" for x in lines),
        ]
    return "\n\n".join(blocks) + "\n"


def as_latex(table: Table) -> str:
    """Return a `table` for each part. They need booktabs, and graphicx to fit the line."""

    def escape(words: str) -> str:
        return " ".join(words.split()).translate(str.maketrans(_LATEX))

    lines = []
    for part in table.parts:
        alignment = "l" + "r" * (len(part.cells.columns) - 1)
        cells = _marked(part, escape, r"\textbf{{{}}}")
        tabular = cells.style.hide().to_latex(column_format=alignment, hrules=True)
        caption = f"{table.title}. {part.heading}.".lstrip(". ")
        lines += [
            r"\begin{table}\centering",
            rf"\caption{{{escape(caption)}}}",
            r"\providecommand{\resizebox}[3]{#3}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            tabular.strip() + "}",
            "\\end{table}\n",
        ]
    return "\n".join(lines)


WRITERS = {".csv": as_csv, ".md": as_markdown, ".tex": as_latex}


def grouped_table(numbers: pd.DataFrame, title: str) -> Table:
    """Format what `Results.table` or `Results.layouts` returns, a part for each group."""
    groups = numbers.groupby("conditions", sort=False)
    return Table(title, numbers, [part for name, group in groups for part in _parts(name, group)])


def _parts(conditions: str, group: pd.DataFrame) -> Iterator[Part]:
    cells = group.dropna(axis=1, how="all").drop(columns=["conditions", "against"], errors="ignore")
    cells["row"] = without_dataset(cells["row"])
    for name in cells.select_dtypes("number"):
        form = _FORMATS.get(name.split()[0], "{:.1f}")
        cells[name] = cells[name].map(form.format, na_action="ignore")
    if len(seeds := cells.filter(regex=r"^seed \d+$").columns) == 1:  # it equals the mean
        cells = cells.drop(columns=seeds).rename(columns={"mean": seeds[0]})
        cells = cells.drop(columns="verdict")
        conditions += "; one seed: cannot tell which differences are luck"
    for prefix, name in {"": "95% interval", "difference ": "its 95% interval"}.items():
        if (low := f"{prefix}low") in cells:
            cells[low] = cells[low] + " to " + cells.pop(f"{prefix}high")
            cells = cells.rename(columns={low: name})
    cells = cells.fillna(NO_VALUE).astype(str)

    theirs = cells.filter(regex="^published")
    if len(theirs.columns) <= 2:
        yield Part(conditions, cells)
    else:  # one for each layout: too many to stand beside ours
        yield Part(conditions, cells.drop(columns=theirs.columns))
        theirs = theirs.rename(columns=lambda name: name.removeprefix("published "))
        apart = cells[["row"]].join(theirs)[theirs["in"] != NO_VALUE]
        yield Part(f"{conditions.partition(';')[0]}, as published", apart)


def without_dataset(labels: Iterable[str]) -> list[str]:
    """Shorten a grid's labels under a heading that names the dataset, if they stay distinct."""
    full = list(labels)
    short = [re.sub(rf", dataset=({'|'.join(DATASET_TITLES)})(?=,|$)", "", label) for label in full]
    return short if len(set(short)) == len(short) else full
