"""Plots, tables and the inspector. They draw and never train, and alone need Jupyter."""

from rpmlib.experiments.published import published
from rpmlib.views.anatomy import cost_by_part, plot_cost, plot_lines, show_maps
from rpmlib.views.explore import (
    annotated,
    plot_attributes,
    plot_by_dataset,
    plot_rules,
    rule_shares,
    show_layouts,
    show_rule,
    vote_accuracy,
)
from rpmlib.views.findings import answers, finding, table
from rpmlib.views.inspector import Inspector
from rpmlib.views.notebook import copy_weights, parameters, source
from rpmlib.views.puzzle import show_puzzle, show_puzzles
from rpmlib.views.results import (
    comparison,
    conditions,
    describe_job,
    plot_accuracy,
    plot_by_minutes,
    plot_learning,
    show_examples,
)
from rpmlib.views.style import use_style
from rpmlib.views.sweeps import plot_results

__all__ = [
    "Inspector",
    "annotated",
    "answers",
    "comparison",
    "conditions",
    "copy_weights",
    "cost_by_part",
    "describe_job",
    "finding",
    "parameters",
    "plot_accuracy",
    "plot_attributes",
    "plot_by_dataset",
    "plot_by_minutes",
    "plot_cost",
    "plot_learning",
    "plot_lines",
    "plot_results",
    "plot_rules",
    "published",
    "rule_shares",
    "show_examples",
    "show_layouts",
    "show_maps",
    "show_puzzle",
    "show_puzzles",
    "show_rule",
    "source",
    "table",
    "use_style",
    "vote_accuracy",
]
