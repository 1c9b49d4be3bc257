"""Squared-loss fits from a summary of the rows, whose size does not depend on their number."""
