"""`regress` with random effects and smooths."""
