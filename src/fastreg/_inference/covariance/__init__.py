"""The covariance of a fit's coefficients, by each method."""
