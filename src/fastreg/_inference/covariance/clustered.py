"""The covariances of least squares for groups of rows: in one way or several, CR2, CR3 and wild."""

import numpy as np
import scipy.linalg

from ..._kernels import Array, Codes
from ..._warn import warn
from ..report import FittedProblem, Options, Report
from . import absorbed_noise, sandwich
from .group_blocks import GroupBlocks
from .leave_group_out import corrected_meat
from .whitened import Whitened
from .wild import WildBootstrap

_WILD_DRAWS = 9999
# An eigenvalue of the meat is negative, and not rounding, below this share of the largest.
_NEGATIVE = -1e-12


def add_covariance(
    report: Report, solved: FittedProblem, whitened: Whitened, options: Options
) -> None:
    residuals, clusters, count = solved.residuals, options.clusters, options.n_groups
    counts = " and ".join(f"{own:,}" for own in options.group_counts)
    report.df, report.method = count - 1, f"{options.cov}, {counts} groups"
    factor = sandwich.small_sample_factor(count, whitened.n, _residual_df(whitened, clusters))
    if options.cov == "cluster":
        meat = factor * sandwich.meat(whitened, residuals, options)
    else:
        blocks = GroupBlocks(whitened, residuals, clusters[0], f"cov={options.cov!r}")
        if options.cov == "wild":
            meat = factor * _add_bootstrap(report, blocks, whitened, options)
        else:
            meat, report.reference = corrected_meat(blocks, whitened, str(options.cov))
    report.uncertainty = whitened.of_meat(meat)
    report.uncertainty.most_tested = report.df
    if len(clusters) > 1:
        _repair(report, whitened, meat)
    if len(clusters) > 1 or absorbed_noise.is_possible(meat, whitened, residuals):
        for groups in clusters:
            absorbed_noise.mark_groups(report, whitened, groups)
    if isinstance(report.reference, WildBootstrap):
        each = report.uncertainty.centred(np.eye(whitened.design.p + 1))
        if report.reference.has_unbounded_intervals(each, report.uncertainty.deviations(each)):
            report.notes.append(
                "Some 95% intervals are unbounded: with so few groups or draws, the patterns of "
                "signs that tie with the data keep every p-value above 0.05."
            )


def _residual_df(whitened: Whitened, clusters: list[Codes]) -> int:
    """The rows less the parameters. A factor nested in the clusters has none, as in fixest."""
    design = whitened.design
    if design.absorbed is None:
        return whitened.residual_df
    factors = design.absorbed.factors
    return design.n - whitened.rank - max(factors.parameters(factors.not_nested_in(clusters)), 1)


def _add_bootstrap(
    report: Report, groups: GroupBlocks, whitened: Whitened, options: Options
) -> Array:
    """Give the report the wild bootstrap as its reference, and return the uncorrected meat."""
    (blocks, scores), size = groups.blocks(), whitened.size
    draws, seed = options.n_resamples or _WILD_DRAWS, int(options.rng.integers(1 << 63))
    parts = whitened.to_parameters, np.ascontiguousarray(blocks[:, :size]), scores
    report.reference = wild = WildBootstrap(report.df, *parts, draws, seed)
    drawn = f"all {wild.count:,} patterns of signs" if wild.is_complete else f"{draws:,} draws"
    report.notes.append(
        f"P-values and intervals are of the restricted wild cluster bootstrap, with {drawn}. The "
        "standard errors are the clustered ones."
    )
    return scores[:, :size].T @ scores[:, :size]


def _repair(report: Report, whitened: Whitened, meat: Array) -> None:
    """Set any negative eigenvalues to 0: those of the coefficients as shown, as in fixest."""
    values, uncertainty = np.linalg.eigvalsh(meat), report.uncertainty
    assert uncertainty is not None
    if not len(values) or values[0] >= _NEGATIVE * values[-1]:
        return
    shown = uncertainty.centred(np.eye(len(uncertainty.root))) @ whitened.to_parameters
    # From the largest down, the QR algorithm keeps the digits of columns in tiny units.
    sizes = np.linalg.norm(shown, axis=1)
    order = np.argsort(-sizes)[: np.count_nonzero(sizes)]
    raw = shown[order] @ meat @ shown[order].T
    values, vectors = scipy.linalg.eigh(raw, driver="ev")
    uncertainty.root = np.zeros((len(shown), np.count_nonzero(values > 0)))
    uncertainty.root[order] = vectors[:, values > 0] * np.sqrt(values[values > 0])
    uncertainty.root[0] += uncertainty.centre @ uncertainty.root[1:]
    report.notes.append(
        "The covariance had negative eigenvalues, which were set to 0. Errors that are repaired "
        "like this depend on the columns' units."
    )
    if (raw.diagonal() < 0).any():
        caution = (
            "The covariance had a negative variance, so that coefficient's repaired error is not "
            "to be trusted: cluster in one way only."
        )
        warn(caution)
        report.notes.append(caution)
