"""The only code that touches X."""

from .build import build_design, build_designs
from .design import Design, Sweep
from .moments import Moments
from .responses import Responses

__all__ = ["Design", "Moments", "Responses", "Sweep", "build_design", "build_designs"]
