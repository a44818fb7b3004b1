"""Write a table of results as text, HTML, CSV, Markdown or LaTeX. Labels stay text in each."""

import html
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pandas as pd

from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.training.values import check_names

_LATEX = {char: rf"\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line's end, these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
}
_FORMS = {
    "difference": "{:+.1f}",
    "published": "{:g}",  # as printed
    "lr": "{:g}",
    "parameters": "{:,.0f}",
    "steps": "{:,.0f}",
}


def without_dataset(labels: Iterable[str]) -> list[str]:
    """Shorten a grid's labels under a heading that names the dataset, if they stay distinct."""
    full = list(labels)
    short = [re.sub(rf", dataset=({'|'.join(DATASET_TITLES)})(?=,|$)", "", label) for label in full]
    return short if len(set(short)) == len(short) else full


def as_text(table: pd.DataFrame, title: str) -> str:
    parts = [f"{heading}\n{part.to_string(index=False)}" for heading, part in _parts(table)]
    return "\n\n".join([title, *parts]).strip()


def as_html(table: pd.DataFrame, title: str) -> str:
    parts = [
        f"<p><i>{html.escape(heading)}</i></p>{part.to_html(index=False)}"
        for heading, part in _parts(table)
    ]
    body = f"<b>{html.escape(title)}</b>{''.join(parts)}"
    return f'<div class="mathjax_ignore tex2jax_ignore">{body}</div>'


def as_csv(table: pd.DataFrame, _title: str) -> str:
    rounded = table.round({name: 3 for name in table if name != "lr"})
    # A spreadsheet would take such text for a formula. The apostrophe is its mark for text.
    guarded = rounded.replace(r"^(?=\s*[=+\-@])", "'", regex=True)
    return str(guarded.to_csv(index=False, lineterminator="\n"))


def as_markdown(table: pd.DataFrame, title: str) -> str:
    def text(words: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(words.split()))

    blocks = [f"**{text(title)}**"] if title else []
    for heading, part in _parts(table):
        lines = [map(text, part.columns), ["---"] * len(part.columns), *part.map(text).to_numpy()]
        blocks += [f"*{text(heading)}*", "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    return "\n\n".join(blocks) + "\n"


def as_latex(table: pd.DataFrame, title: str) -> str:
    """Return a `table` for each group. They need booktabs, and graphicx to fit the line."""
    tables = []
    for heading, part in _parts(table):
        theirs = part.filter(regex="^published")
        if len(theirs.columns) <= 2:
            tables.append(_latex_table(part, f"{title}. {heading}."))
        else:  # one for each layout: too many to stand beside ours
            tables.append(_latex_table(part.drop(columns=theirs.columns), f"{title}. {heading}."))
            theirs = theirs.rename(columns=lambda name: name.removeprefix("published "))
            apart = part[["row"]].join(theirs)[theirs["in"] != ""]
            data = heading.partition(";")[0]
            tables.append(_latex_table(apart, f"{title}. {data}, as published."))
    return "\n".join(tables)


def _latex_table(part: pd.DataFrame, caption: str) -> str:
    def text(words: str) -> str:
        return " ".join(words.split()).translate(str.maketrans(_LATEX))

    cells, alignment = part.map(text).rename(columns=text), "l" + "r" * (len(part.columns) - 1)
    lines = [
        r"\begin{table}\centering",
        rf"\caption{{{text(caption.lstrip('. '))}}}",
        r"\providecommand{\resizebox}[3]{#3}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        cells.to_latex(index=False, escape=False, column_format=alignment).strip() + "}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def write_table(table: pd.DataFrame, title: str, path: Path) -> None:
    check_names([path.suffix.lower()], WRITERS, "kind of table")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(WRITERS[path.suffix.lower()](table, title), encoding="utf-8")


WRITERS: dict[str, Callable[[pd.DataFrame, str], str]] = {
    ".csv": as_csv,
    ".md": as_markdown,
    ".tex": as_latex,
}


def _parts(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each group's conditions, and its cells as people read them."""
    for conditions, group in table.groupby("conditions", sort=False):
        numbers = group.dropna(axis=1, how="all")
        part = numbers.drop(columns=["conditions", "against"], errors="ignore")
        if len(seeds := part.filter(regex=r"^seed \d+$").columns) == 1:  # it equals the mean
            part = part.drop(columns=seeds).rename(columns={"mean": seeds[0]})
        part["row"] = without_dataset(part["row"])
        for name in part.select_dtypes("number"):
            form = _FORMS.get(name.split()[0], "{:.1f}")
            part[name] = part[name].map(form.format, na_action="ignore")
        for prefix in ("", "difference "):
            if (low := f"{prefix}low") in part:
                part[low] = part[low] + " to " + part.pop(f"{prefix}high")
        names = {"low": "95% interval", "difference low": "its 95% interval"}
        yield conditions, part.rename(columns=names).fillna("").astype(str)
