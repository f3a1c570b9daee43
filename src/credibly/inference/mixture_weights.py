"""Maximum-likelihood weights for a mixture of known components."""

import numpy as np

from credibly._core import Floats


def estimate_expected_counts(
    densities: Floats,
    counts: Floats,
    pseudo_counts: Floats | float,
    penalties: Floats | float = 0.0,
    start: Floats | None = None,
) -> Floats:
    """Return the expected number of observations from each component: about n times its weight.

    Maximises Σᵢ countsᵢ log (wᵀ densities)ᵢ + Σⱼ pseudo_countsⱼ log wⱼ − Σⱼ (1 + penaltiesⱼ) wⱼ
    over w ≥ 0 by a primal-dual interior point method. Without penalties, w sums to the total of all
    counts. `densities` has one row per component, and each column may be on any scale.
    `start` is a positive solution of a similar problem.
    """
    size = len(densities)
    weights, slack = np.full(size, counts.sum() / size), np.ones(size)
    if start is not None:
        weights, slack = start, (pseudo_counts + 0.01) / start
    reduction = 8.0
    for _ in range(500):
        fitted = weights @ densities
        gradient = densities @ (counts / fitted) - 1 - penalties
        gap = float(np.abs(weights * slack - pseudo_counts).mean())
        if gap < 1e-8 and np.abs(gradient + slack).max() < 1e-7:
            return weights
        scaled = densities * (np.sqrt(counts) / fitted)
        barrier_gradient = (pseudo_counts + max(gap / reduction, 1e-9)) / weights
        step = np.linalg.solve(
            scaled @ scaled.T + np.diag(slack / weights), gradient + barrier_gradient
        )
        slack_step = barrier_gradient - slack - slack * step / weights
        # Stop short of the boundary, and of a near-zero fitted density, which is slow to recover
        # from.
        damping = max(-(step / weights).min() / 0.99, -(step @ densities / fitted).min() / 0.7, 1)
        weights = weights + step / damping
        reduction = 100.0 if damping < 1.1 else 8.0
        slack = slack + slack_step / max(-(slack_step / slack).min() / 0.99, 1)
    raise ArithmeticError(
        "The mixture weights did not converge. Please report this, with the data."
    )
