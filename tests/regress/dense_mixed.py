"""Mixed models by their definition, with the n×n covariance of the rows."""

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize


class DenseMixed:
    """Each term is a factor's codes, and an n×k matrix of columns whose effects correlate."""

    def __init__(self, X, y, terms, weights=None, restricted=True):
        self.X, self.y, self.terms, self.restricted = X, np.asarray(y), terms, restricted
        self.noise = np.diag(np.ones(len(y)) if weights is None else 1 / np.asarray(weights))
        self.same = [np.equal.outer(codes, codes) for codes, _ in terms]

    def signal(self, covariances):
        own = zip(self.same, self.terms, covariances, strict=True)
        return sum(same * (z @ covariance @ z.T) for same, (_, z), covariance in own)

    def log_likelihood(self, covariances):
        """With the noise's variance profiled out, and these as shares of it."""
        (n, p), factor = self.X.shape, cho_factor(self.noise + self.signal(covariances))
        information = self.X.T @ (solved := cho_solve(factor, self.X))
        r = self.y - self.X @ np.linalg.solve(information, solved.T @ self.y)
        df, total = n - p * self.restricted, 2 * np.log(factor[0].diagonal()).sum()
        total += self.restricted * np.linalg.slogdet(information)[1]
        return -(total + df * (1 + np.log(2 * np.pi * (r @ cho_solve(factor, r)) / df))) / 2

    def maximum(self, rng, starts):
        """The best of several climbs by difference quotients, over triangular roots."""
        sizes = [z.shape[1] for _, z in self.terms]
        edges = np.cumsum([k * (k + 1) // 2 for k in sizes])

        def deviance(x):
            roots = [np.zeros((k, k)) for k in sizes]
            for root, entries in zip(roots, np.split(x, edges[:-1]), strict=True):
                root[np.tril_indices(len(root))] = entries
            return -self.log_likelihood([root @ root.T for root in roots])

        found, bounds = [deviance(np.zeros(edges[-1]))], [(-300, 300)] * edges[-1]
        for _ in range(starts):
            x = rng.normal(size=edges[-1]) * np.exp(rng.normal(-0.5, 1.3, edges[-1]))
            found.append(minimize(deviance, x, bounds=bounds, options={"ftol": 1e-13}).fun)
        return -min(found)


def small_design(seed):
    """A formula, an unbalanced frame whose variances are often near 0, options, and the model."""
    rng = np.random.default_rng(seed)
    n, kind = int(rng.integers(20, 70)), seed % 5
    g, h = (
        rng.choice(size, n, p=rng.dirichlet(np.full(size, rng.choice([0.7, 3]))))
        for size in rng.integers(3, 9, 2)
    )
    g[:3], h[1:4] = range(3), range(3)
    x, one = rng.normal(rng.choice([0, 2]), 1, n), np.ones((n, 1))
    line = np.column_stack([one, x])
    random, terms = [
        ("(1 | g)", [(g, one)]),
        ("(1 + x | g)", [(g, line)]),
        ("(1 | g) + (1 | h)", [(g, one), (h, one)]),
        ("(1 + x || g)", [(g, one), (g, x[:, None])]),
        ("(1 | g/h)", [(g, one), (9 * g + h, one)]),
    ][kind]
    w = rng.lognormal(0, 0.7, n) if seed % 3 == 0 else np.ones(n)
    y = 1 + x + rng.standard_t(rng.choice([3, 30]), n) / np.sqrt(w)
    for codes, z in terms:
        deviations = rng.choice([0, 0.1, 0.3, 1, 2], z.shape[1])
        y += (z * deviations * rng.standard_t(3, (81, z.shape[1]))[codes]).sum(axis=1)
    method = "ML" if seed % 4 == 1 else "REML"
    frame = pd.DataFrame({"y": y, "x": x, "g": g, "h": h, "w": w})
    model = DenseMixed(line, y, terms, w, method == "REML")
    return f"y ~ x + {random}", frame, {"weights": "w", "method": method}, model
