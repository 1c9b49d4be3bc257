"""Linear algebra, conjugate gradients, order statistics and threads. No regression."""
