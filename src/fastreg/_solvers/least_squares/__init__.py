"""The squared loss with at most a quadratic penalty."""
