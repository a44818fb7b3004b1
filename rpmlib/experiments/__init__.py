"""Many runs: sweeps, the benchmark, the audit, statistics and tables."""
