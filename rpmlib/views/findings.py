"""Tables and sentences for a notebook. A sentence is computed from its data, or checked."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
from IPython.display import HTML, Markdown

from rpmlib.experiments.results import Results
from rpmlib.experiments.tables import NO_VALUE, markdown_text

_VERDICTS = {"better": "Yes.", "worse": "No.", "cannot tell": "These runs cannot tell."}


def table(results: Results | pd.DataFrame, layouts: bool = False) -> HTML:
    """Show a sweep's seeds, means and differences or, with `layouts`, each layout's mean.

    A DataFrame is shown with one decimal, and with a dash for no value.
    """
    if isinstance(results, Results):
        return HTML(results.formatted(layouts)._repr_html_())
    numbers = results.astype({"count": int}) if "count" in results else results
    styler = numbers.style.format(precision=1, thousands=",", na_rep=NO_VALUE, escape="html")
    for axis in (0, 1):
        styler = styler.format_index(escape="html", axis=axis)
    return HTML(f'<div class="mathjax_ignore">{styler.to_html(exclude_styles=True)}</div>')


def finding(text: str, holds: Any = True, applies: Any = True) -> Markdown | None:
    """Show a sentence, once the condition behind it has been checked.

    If it is about the reference data and the reader has chosen other data, it no longer `applies`.
    """
    if not applies:
        return None
    if not holds:
        raise AssertionError(f"the data no longer supports this finding: {text}")
    return Markdown(f"**Finding.** {text}")


def answers(results: Results, questions: Iterable[tuple[str, ...]]) -> Markdown:
    """Answer questions from paired differences. Each comes with the row that would win if the
    answer were yes, the row that would lose and, if not on all, the layouts."""
    lines = []
    for question, winner, loser, *layouts in questions:
        try:
            gain = results.difference(winner, loser, *layouts)
        except ValueError as why:  # a row has not finished, or lacks these layouts
            answer = f"**Not measured:** {markdown_text(str(why))}."
        else:
            verdict = _VERDICTS.get(gain.verdict, "With one seed, these runs cannot tell.")
            answer = f"**{verdict}** The difference is {gain.mean:+.1f} points"
            if pd.notna(gain.low):
                answer += f", with a 95% interval of {gain.low:+.1f} to {gain.high:+.1f}"
            answer += "."
        lines.append(f"- {question} {answer}")
    return Markdown("\n".join(lines))
