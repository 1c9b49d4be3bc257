"""The squared loss with an L1 term or bounds."""
