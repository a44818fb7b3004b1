"""What the ablations' notebook needs: its five sweeps, and the claims that they test."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from rpmlib.training.sweeps.results import Results, reference_results
from rpmlib.training.sweeps.sweep import Sweep
from rpmlib.training.values import as_list, check_names, convert
from rpmlib.views.sweeps import SWEEP_PARAMETERS, export_tables, given_apart

SWEEPS = ("table1", "table2", "attention", "contrast", "vitcn")
PARAMETERS = (*SWEEP_PARAMETERS, "sweeps")

# A claim, its sweep, the row that should win, the row that should lose, and on which layouts.
CLAIMS = (
    ("HCV-ARR beats MRNet's design", "table1", "HCV-ARR", "Conv+DIST3", "all"),
    ("Both branches beat convolutions, under DIST3", "table1", "HCV+DIST3", "Conv+DIST3", "all"),
    ("Both branches beat convolutions, under ARR", "table1", "HCV-ARR", "Conv+ARR", "all"),
    ("The same, on the 2x2 and 3x3 grids", "table1", "HCV-ARR", "Conv+ARR", "2x2,3x3"),
    ("ARR beats DIST3, on convolutions", "table1", "Conv+ARR", "Conv+DIST3", "all"),
    ("ARR beats DIST3, on both branches", "table1", "HCV-ARR", "HCV+DIST3", "all"),
    ("A weight for each element beats one a row", "table1", "HCV-ARR", "HCV+scalar", "all"),
    ("Convolutions alone beat the ViT alone", "table1", "Conv+ARR", "ViT+ARR", "all"),
    ("A second stage helps", "table2", "2 stages", "1 stage", "all"),
    ("A third stage helps", "table2", "3 stages", "2 stages", "all"),
    ("A learned q beats a plain mean", "attention", "learned q", "plain mean", "all"),
    ("The release's q beats a plain mean", "attention", "redrawn q", "plain mean", "all"),
    ("Contrast helps HCV-ARR on RAVEN", "contrast", "contrast", "no contrast", "all"),
    ("Contrast helps ViTCN", "vitcn", "ViTCN", "no contrast", "all"),
    ("The inference branch helps ViTCN", "vitcn", "ViTCN", "no inference", "all"),
    ("The ViT beats a convolutional stem", "vitcn", "ViTCN", "conv stem", "all"),
)


def gather(rerun: Any, sweeps: Any, export: Any, **given: Any) -> dict[str, Results]:
    """Return each sweep's reference results or, if asked or given a setting, train them here."""
    check_names(names := as_list(sweeps), SWEEPS, "sweep")
    changes, how = given_apart(given)
    training = convert(rerun, bool, "parameter rerun") or changes or how
    planned = {name: Sweep(name, **changes) for name in names if training}
    results = {
        name: planned[name].run(**how) if name in planned else reference_results(name)
        for name in SWEEPS
    }
    for name, found in results.items():
        if name not in planned:
            found.title += " (reference results)"
        export_tables(found, export, name)
    return results


def claims(results: Mapping[str, Results]) -> pd.DataFrame:
    rows = {}
    for claim, sweep, winner, loser, layouts in CLAIMS:
        try:
            gain = results[sweep].difference(winner, loser, layouts)
        except ValueError as why:  # a row has not finished, or lacks these layouts
            rows[claim] = ("", "", str(why))
            continue
        interval = "" if pd.isna(gain.low) else f"{gain.low:+.1f} to {gain.high:+.1f}"
        verdict = {"better": "holds", "worse": "does not hold"}.get(gain.verdict, gain.verdict)
        rows[claim] = (f"{gain.mean:+.1f}", interval, verdict)
    columns = ["difference", "95% interval", "at this budget"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns)
