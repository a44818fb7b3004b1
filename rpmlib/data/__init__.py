"""The Puzzles collection, and reading and writing files."""
