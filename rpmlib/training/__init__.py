"""One run: its settings, the loop, its folder and its evaluation."""
