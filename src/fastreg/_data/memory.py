"""The refusal of an array that is too large to hold."""

from .storage.base import Storage

# An array may always have this many entries (2 GiB), or else a few times those of X.
_MOST_ENTRIES = 1 << 28
# Factoring a dense matrix of a higher order would take minutes.
MOST_FACTORED = 6000


def most_columns(rows: int, entries: int = 0) -> int:
    """How wide an array of `rows` rows may be, if X stores `entries` numbers."""
    return max(_MOST_ENTRIES, 4 * entries) // max(rows, 1)


def describe_array(rows: int, columns: int) -> str:
    return f"a {rows:,} × {columns:,} array ({rows * columns / 2**27:,.1f} GiB)"


def too_large(rows: int, columns: int, cause: str, cure: str) -> MemoryError:
    """The error for a basis or a formula that would make an X of this shape."""
    return MemoryError(f"{cause}, so X would become {describe_array(rows, columns)}: {cure}")


def fits_in_memory(X: Storage, rows: int, columns: int) -> bool:
    """Whether a method may use a work array of this shape on X."""
    return columns <= most_columns(rows, X.entries)


def require_memory(X: Storage, rows: int, columns: int, cure: str = "") -> None:
    """Refuse a work array of this shape unless it `fits_in_memory`."""
    if not fits_in_memory(X, rows, columns):
        raise MemoryError(
            f"X ({X.rows.n:,} × {X.rows.p:,}) is too large for this method, which needs "
            + describe_array(rows, columns)
            + (cure and f": {cure}")
        )


def require_square(order: int, what: str) -> None:
    """Refuse to factor a dense matrix with a row for each of `what`, if that would take minutes."""
    if order > MOST_FACTORED:
        raise MemoryError(
            f"{what} are {order:,}, too many for this method, which needs "
            + describe_array(order, order)
        )
