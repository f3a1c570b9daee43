"""Proposition 1.1: the lasso's mode attains the sparse rate, but its full posterior does not."""

import numpy as np
from report import StudyReport, run_study

import credibly as cr
from credibly.priors import Binomial, Laplace


def run_replication(n, rng):
    rate = np.sqrt(2 * np.log(n))
    truth = 2 * rate * (np.arange(n) < 5)
    x = truth + rng.normal(size=n)
    lasso = cr.sparse_means(x, 1, size_prior=Binomial(1), slab=Laplace(1 / rate))
    sparse = cr.sparse_means(x, 1, slab=Laplace(1))
    estimates = {
        "Lasso posterior": lasso.sample(draws=1, rng=rng)[0],
        "Lasso mode": np.sign(x) * np.maximum(np.abs(x) - rate, 0),
        "Spike and slab": sparse.sample(draws=1, rng=rng)[0],
    }
    return {name: cr.theory.dq_distance(estimate, truth) for name, estimate in estimates.items()}


study = run_study(run_replication, [10**4, 3 * 10**4, 10**5, 3 * 10**5], 30)
with StudyReport(__file__, "squared distance from the truth") as report:
    report.add_rate(study, "Lasso posterior", lambda n: n / np.log(n))
    for name in ("Lasso mode", "Spike and slab"):
        report.add_rate(study, name, lambda n: cr.theory.sparse_rate(5, n))
