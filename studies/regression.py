"""Theorems 2.8 to 2.11: dimension, recovery, selection and prediction in sparse regression."""

from functools import partial

import numpy as np
from report import StudyReport, run_study

import credibly as cr
from credibly.priors import Laplace, PolynomialTail, PowerComplexity
from credibly.theory import dq_distance, lq_distance

FIT_OPTIONS = {
    "noise": 1,
    "standardize": False,
    "intercept": False,
    "size_prior": PowerComplexity(1.5, 1),
}


def run_replication(n, rng):
    X = rng.normal(size=(n, 2 * n))
    truth = 0.4 * (np.arange(2 * n) < 4)
    fit = partial(cr.sparse_regression, rng=rng, **FIT_OPTIONS)
    post = fit(X, X @ truth + rng.normal(size=n), slab=Laplace(1 / cr.theory.lambda_range(X)[0]))
    threshold_truth = truth / 0.4 * np.sqrt(4 * np.log(2 * n) / n)  # At the detection limit.
    draws = fit(X, X @ threshold_truth + rng.normal(size=n), slab=post.slab).sample(
        draws=100, rng=rng
    )
    models = dict(post.models(100).to_numpy())
    # Prediction requires no condition on the design, so make pairs of columns nearly collinear.
    X[:, n:] = X[:, :n] + X[:, n:] / 1000
    slab = PolynomialTail(4, 1 / np.linalg.norm(X, axis=0).max())
    collinear_draws = fit(X, X @ (3 * truth) + rng.normal(size=n), slab=slab).sample(
        draws=100, rng=rng
    )
    return {
        "ℓ² error": lq_distance(draws, threshold_truth).mean(),
        "ℓ∞ error": lq_distance(draws, threshold_truth, q=np.inf).mean(),
        "Size over the true size": post.inclusion().sum() / 4,
        "Probability of the true model": models.get((0, 1, 2, 3), 0.0),
        "Prediction loss over s log p": dq_distance(collinear_draws @ X.T, X @ (3 * truth)).mean()
        / (4 * np.log(2 * n)),
    }


study = run_study(run_replication, [100, 200, 400, 800, 1600], 12)
with StudyReport(__file__, "distance from the truth", "ratio") as report:
    for name in ("ℓ² error", "ℓ∞ error"):
        report.add_rate(study, name, lambda n: np.sqrt(np.log(2 * n) / n))
    report.add_limit(study, "Size over the true size", "bounded")
    report.add_limit(study, "Probability of the true model", 1)
    report.add_limit(study, "Prediction loss over s log p", "bounded")
