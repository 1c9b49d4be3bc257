"""Transformers that make a curve, or a frame with text columns, into the columns of a linear model.

Each goes in a `Pipeline` before any estimator. None adds a constant column: the estimator's
intercept is that function.
"""

from ._formula import Formula
from ._fourier import Fourier
from ._gaussian import Gaussian
from ._polynomial import Polynomial

__all__ = ["Formula", "Fourier", "Gaussian", "Polynomial"]
