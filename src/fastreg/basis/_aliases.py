"""Stand-ins for the names of columns that are not Python identifiers.

formulaic takes a column named 1 for the intercept, and keeps one state for `center` and the like
for all names that differ only in punctuation. So it sees only aliases, and users see only names.
"""

import keyword
import re
from collections.abc import Iterable
from unicodedata import normalize

# Text in quotes, a name in backticks, or a bare name, which may have dots.
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`([^`]*)`|(?<![\w.])([^\W\d][\w.]*)""")
_ALIAS = re.compile(r"_fastreg_\d+_")


def _is_plain(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name) and normalize("NFKC", name) == name


def aliases_for(columns: Iterable[str]) -> dict[str, str]:
    return {name: f"_fastreg_{j}_" for j, name in enumerate(columns) if not _is_plain(name)}


def disguised(formula: str, aliases: dict[str, str]) -> str:
    def replace(match: re.Match[str]) -> str:
        quoted, bare = match.groups()
        if quoted in aliases:
            return f" {aliases[quoted]} "
        if quoted is not None and not _is_plain(quoted):
            raise ValueError(f"X has no column {quoted!r}")
        return aliases[bare] if bare in aliases and not keyword.iskeyword(bare) else match[0]

    return _TOKEN.sub(replace, formula)


def restored(text: str, aliases: dict[str, str]) -> str:
    """With the columns' own names: bare where one is a whole factor, and else in backticks."""
    if not _ALIAS.search(text):
        return text
    names = {alias: name for name, alias in aliases.items() if alias in text}

    def replace(match: re.Match[str]) -> str:
        before, after = text[: match.start()][-1:], text[match.end() :][:1]
        name = names.get(match[0], match[0])
        return name if before in ":'" and after in ":['" else f"`{name}`"

    return _ALIAS.sub(replace, text)
