"""The refusal of a design that is too large to hold."""

# A design may always have this many entries (2 GiB), or else a few times those of X.
_MOST_ENTRIES = 1 << 28


def most_columns(rows: int, entries: int) -> int:
    """How wide a design of `rows` rows may be, if X stores `entries` numbers."""
    return max(_MOST_ENTRIES, 4 * entries) // rows


def too_large(rows: int, columns: int, cause: str, cure: str) -> MemoryError:
    return MemoryError(
        f"{cause}, so X would become a {rows:,} × {columns:,} array "
        f"({rows * columns / 2**27:,.1f} GiB): {cure}"
    )
