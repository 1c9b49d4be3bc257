"""Linear algebra, conjugate gradients, order statistics and threads. Nothing here knows of regression."""
