"""The solvers that the two papers compare with. docs/baselines.md lists our departures from each.

Every default is the size of the solver's public release.

Axes: B puzzles, P 16 panels, N = B * P, K 8 candidates, L 10 lines (rows or columns), C channels,
H and W map sides, S panel side, D features.
"""
