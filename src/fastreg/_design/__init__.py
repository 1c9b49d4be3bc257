"""The only code that touches X."""

from .build import build_design, build_designs
from .design import Design, Sweep
from .moments import Moments

__all__ = ["Design", "Moments", "Sweep", "build_design", "build_designs"]
