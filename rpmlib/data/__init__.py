"""The Puzzles collection, its datasets and its batches."""
