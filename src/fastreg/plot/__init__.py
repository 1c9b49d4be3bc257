"""Pictures of fits. They need the extra `plot`, matplotlib: `from fastreg import plot`.

Each function draws on the axes `ax`, or on a new figure, and returns the axes. A model may be a
fitted estimator, a pipeline that ends in one, or a grid search.
"""

try:
    import matplotlib as _matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("fastreg.plot needs the extra 'plot': pip install matplotlib") from error

from ._alphas import cv, path
from ._backtest import backtest
from ._coefficients import coefficients
from ._effects import effects
from ._fit import fit
from ._losses import losses
from ._residuals import residuals

__all__ = ["backtest", "coefficients", "cv", "effects", "fit", "losses", "path", "residuals"]
