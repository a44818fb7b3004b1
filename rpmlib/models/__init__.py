"""The solvers: one file a paper, the blocks they share, and the registry."""
