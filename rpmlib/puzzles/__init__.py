"""Puzzles as symbols: layouts, rules, candidates, checking and drawing. No torch here."""
