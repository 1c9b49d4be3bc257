"""Quadratic penalties whose strengths maximise the likelihood: random effects and smooths."""
