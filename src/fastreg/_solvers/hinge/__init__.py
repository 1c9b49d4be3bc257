"""Losses of straight pieces: absolute, quantile, ε-insensitive and minimax."""
