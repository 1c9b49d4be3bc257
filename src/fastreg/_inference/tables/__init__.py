"""Summaries: their names, tests and printed forms."""
