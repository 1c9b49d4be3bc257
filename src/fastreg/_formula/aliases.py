"""Stand-ins for the names of columns, by position.

formulaic's parser takes a column named 1 for the intercept, and garbles names in backticks. So it
sees aliases, and users see only names.
"""

import keyword
import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from unicodedata import normalize

STRING = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*["]"""
# Text in quotes, a name in backticks, or a bare name, which may have dots.
_TOKEN = re.compile(STRING + r"|`([^`]*)`|(?<![\w.])([^\W\d][\w.]*)")
_ALIAS = re.compile(r"_fastreg_(\d+)_")


def _is_plain(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name) and normalize("NFKC", name) == name


def aliases_for(columns: Sequence[str]) -> dict[str, str]:
    return {name: f"_fastreg_{j}_" for j, name in enumerate(columns)}


def column_of(symbol: str, columns: Sequence[str]) -> str:
    """The name that an alias stands for. Any other symbol is returned as it is."""
    return columns[int(match[1])] if (match := _ALIAS.fullmatch(symbol)) else symbol


def no_column(name: str, columns: Sequence[str]) -> ValueError:
    folded = {column.casefold(): column for column in columns}
    close = get_close_matches(name.casefold(), folded, n=1)
    cure = f"did you mean {folded[close[0]]!r}?" if close else "correct the name, or add the column"
    return ValueError(f"X has no column {name!r}: {cure}")


def with_aliases(formula: str, aliases: Mapping[str, str]) -> str:
    """The formula with aliases for the names that are in backticks, or are not identifiers."""

    def replace(match: re.Match[str]) -> str:
        quoted, bare = match.groups()
        if quoted in aliases:
            return f" {aliases[quoted]} "
        if quoted is not None and not _is_plain(quoted):
            raise no_column(quoted, list(aliases))
        odd = bare in aliases and not _is_plain(bare) and not keyword.iskeyword(bare)
        return aliases[bare] if odd else match[0]

    return _TOKEN.sub(replace, formula)


def restored(text: str, columns: Sequence[str]) -> str:
    """The text with names for its aliases: bare if it is just one, and else in backticks."""
    if _ALIAS.fullmatch(text):
        return column_of(text, columns)
    return _ALIAS.sub(lambda match: f"`{column_of(match[0], columns)}`", text)


def as_code(text: str, columns: Sequence[str]) -> str:
    """The text with names for its aliases, as it is written in a call: odd ones in backticks."""
    name = column_of(text, columns)
    return restored(text, columns) if name == text or _is_plain(name) else f"`{name}`"
