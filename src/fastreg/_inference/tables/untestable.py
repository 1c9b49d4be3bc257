"""Why a hypothesis cannot be tested, in the names of the columns concerned."""

import numpy as np

from ..._data.labels import listed
from ..._kernels import Array, Index
from ..uncertainty import Uncertainty

_MOST_NAMED = 6
# Entries of a non-estimable direction that are this close, relative to their size, are equal.
_EQUAL = 1e-6


def why_untestable(
    uncertainty: Uncertainty, directions: Index, names: list[str], terms: dict[str, list[str]]
) -> str:
    """The cause and the cure, for a hypothesis that these non-estimable directions change.

    `names` are those of the columns, without the intercept.
    """
    null = uncertainty.non_estimable[1:, : uncertainty.nullity]
    if len(collinear := directions[directions < uncertainty.nullity]):
        involved = [names[j] for j in np.flatnonzero(null[:, collinear].any(axis=1))]
        return (
            f"Collinear or constant: {listed(involved, _MOST_NAMED)}. Test them together by name, "
            "or drop the redundant ones."
        )
    concerned: dict[str, None] = {}
    for direction in uncertainty.non_estimable[1:, directions].T:
        concerned |= dict.fromkeys(_moving(_sparsest(direction, null), names, terms))
    first = directions[0] - uncertainty.nullity
    cause = uncertainty.causes[first] if uncertainty.causes else "The summary's notes say why"
    shown = listed(list(concerned) or ["the intercept"], _MOST_NAMED)
    return f"It depends on {shown}, whose error is unknown. {cause}."


def _sparsest(direction: Array, null: Array) -> Array:
    """The same change of the fit in fewer columns: in a full set of dummies, one for all others."""
    for column in null.T:
        used = np.flatnonzero(column)
        ratios = np.sort(direction[used] / column[used])
        lower, upper = ratios[(len(used) - 1) // 2], ratios[len(used) // 2]
        if len(used) > 2 and np.isclose(lower, upper, _EQUAL, 0):
            same = np.isclose(direction, lower * column, _EQUAL, 0)
            direction = np.where(same, 0.0, direction - lower * column)
    return direction


def _moving(direction: Array, names: list[str], terms: dict[str, list[str]]) -> list[str]:
    """The columns that move. All of a factor's dummies move alike for the level that has none."""
    moves = {names[j]: direction[j] for j in np.flatnonzero(direction)}
    values = np.array(list(moves.values()))
    if len(values) > 1 and np.allclose(values, values[0], _EQUAL, 0):
        for term, members in terms.items():
            if set(members) == set(moves):
                return [f"the reference level of {term}"]
    return list(moves)
