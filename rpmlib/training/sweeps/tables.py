"""Write a table of results as text, HTML, CSV, Markdown or LaTeX. Labels stay text in each."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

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


def as_markdown(table: pd.DataFrame, title: str) -> str:
    def text(words: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(words.split()))

    blocks = [f"**{text(title)}**"] if title else []
    for heading, part in _parts(table):
        lines = [map(text, part.columns), ["---"] * len(part.columns), *part.map(text).to_numpy()]
        blocks += [f"*{text(heading)}*", "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    return "\n\n".join(blocks) + "\n"


def as_latex(table: pd.DataFrame, title: str) -> str:
    """Return a `table` for each group. They need the booktabs package."""

    def text(words: str) -> str:
        return " ".join(words.split()).translate(str.maketrans(_LATEX))

    return "\n".join(
        part.map(text)
        .rename(columns=text)
        .to_latex(index=False, escape=False, caption=text(f"{title}. {heading}.".lstrip(". ")))
        for heading, part in _parts(table)
    )


def write_table(table: pd.DataFrame, title: str, path: Path) -> None:
    check_names([path.suffix.lower()], WRITERS, "kind of table")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(WRITERS[path.suffix.lower()](table, title), encoding="utf-8")


WRITERS = {
    ".csv": lambda table, _: table.round(3).to_csv(index=False, lineterminator="\n"),
    ".md": as_markdown,
    ".tex": as_latex,
}


def _parts(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each group's conditions, and its cells as people read them."""
    for conditions, group in table.groupby("conditions", sort=False):
        numbers = group.dropna(axis=1, how="all")
        part = numbers.drop(columns=["conditions", "against"], errors="ignore")
        for name in part.select_dtypes("number"):
            form = "{:+.1f}" if name.startswith("difference") else "{:.1f}"
            if name.startswith("published"):
                form = "{:g}"  # as printed
            part[name] = part[name].map(
                ("{:,}" if name == "parameters" else form).format, na_action="ignore"
            )
        for prefix in ("", "difference "):
            if (low := f"{prefix}low") in part:
                part[low] = part[low] + " to " + part.pop(f"{prefix}high")
        names = {"low": "95% interval", "difference low": "its 95% interval"}
        yield conditions, part.rename(columns=names).fillna("").astype(str)
