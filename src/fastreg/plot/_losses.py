"""Pictures of losses."""

from typing import Any

from matplotlib.axes import Axes

from .._data.validation import check_choice
from .._problem.values import Loss
from ..losses import Absolute, Bisquare, Huber, Quantile, Squared
from . import _style

_USUAL = (Squared(), Absolute(), Huber(), Quantile(0.9), Bisquare())
_KINDS = {"value": "loss", "derivative": "derivative (influence)", "weight": "weight"}
# The weight of a loss with a kink at zero has no bound there.
_HIGHEST_WEIGHT = 2.5


def losses(
    losses: Any = _USUAL,
    *,
    kind: str = "value",
    span: tuple[float, float] = (-5, 5),
    ax: Axes | None = None,
) -> Axes:
    """What each loss makes of a residual.

    Parameters
    ----------
    losses : a loss, a list of them, or a dict from label to loss
    kind : "value", "derivative" or "weight"
    span : (low, high)
        The residuals to show.
    ax : Axes, optional

    Examples
    --------
    >>> import fastreg as fr
    >>> from fastreg import plot
    >>> ax = plot.losses([fr.losses.Huber(1.0), fr.losses.StudentT(3)], kind="derivative")
    """
    check_choice(kind, "kind", list(_KINDS))
    r, items = _style.grid(span), _style.labelled(losses, "losses", repr)
    if not all(isinstance(loss, Loss) for _, loss in items):
        raise TypeError(f"losses must be from fastreg.losses, such as Huber(); got {losses!r}")
    ax = _style.axes(ax)
    for number, (label, loss) in enumerate(items):
        ax.plot(r, getattr(loss, kind)(r), label=_style.entry(label), **_style.line(number))
    if kind == "weight" and ax.get_ylim()[1] > _HIGHEST_WEIGHT:
        ax.set_ylim(-0.05, _HIGHEST_WEIGHT)
    ax.set(xlabel="residual", ylabel=_KINDS[kind], xmargin=0)
    _style.legend(ax)
    return ax
