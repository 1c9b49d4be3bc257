"""How sure a fit is: covariances, posteriors, intervals and their tables."""
