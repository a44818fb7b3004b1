"""Settings, the loop, run folders and evaluation."""
