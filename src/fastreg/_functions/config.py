"""What a bug report or a benchmark should state."""

import platform
from importlib.metadata import version

from .._kernels.rows import vector_level
from .._numerics.blas_limits import blas_libraries, budget


def show_config() -> None:
    """Print the versions, the BLAS, the vector instructions and the number of threads in use."""
    facts = {name: version(name) for name in ("fastreg", "numpy", "scipy", "scikit-learn")}
    facts["python"] = f"{platform.python_version()} on {platform.platform()}"
    libraries = [f"{library.internal_api} {library.version}" for library in blas_libraries()]
    facts["BLAS"] = ", ".join(libraries) or "not visible to threadpoolctl"
    facts["vector level"], facts["threads"] = vector_level(), str(budget())
    for name, fact in facts.items():
        print(f"{name}: {fact}")
