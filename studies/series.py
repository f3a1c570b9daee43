"""Proposition 1.3: a series prior contracts at n^(−min(α, β) / (2α + 1)), and no faster."""

from functools import partial

import numpy as np
import true_functions
from report import StudyReport, run_study

import credibly as cr

CASES = {"α = 0.75, β = 2": (0.75, 2), "α = β = 1": (1, 1), "α = 2, β = 1": (2, 1)}


def run_replication(n, rng):
    results = {}
    for name, (alpha, beta) in CASES.items():
        truth = true_functions.make_coefficients(beta, 2**14)
        observations = truth + rng.normal(size=len(truth)) / np.sqrt(n)
        post = cr.white_noise(observations, n, prior=cr.priors.Series(alpha, 1))
        distances = cr.theory.lq_distance(post.sample_coefficients(draws=100, rng=rng), truth)
        results[name] = distances.mean()
        if alpha == beta:
            results["Farthest over nearest of 100 draws"] = distances.max() / distances.min()
            results["Distance over εₙ"] = distances.mean() / upper_rates[n]
            results["ζₙ over distance"] = lower_rates[n] / distances.min()
    return results


sizes = [10**3, 10**4, 10**5, 10**6, 10**7]
upper_rates, lower_rates = (
    dict(
        zip(
            sizes,
            rate(cr.priors.Series(1, 1), true_functions.make_coefficients(1), sizes),
            strict=True,
        )
    )
    for rate in (cr.theory.rate, cr.theory.lower_rate)
)
study = run_study(run_replication, sizes, 20)
with StudyReport(__file__, "L² distance from the truth", "ratio, for α = β = 1") as report:
    for name, case in CASES.items():
        report.add_rate(study, name, partial(cr.theory.series_rate, *case))
    report.add_limit(study, "Farthest over nearest of 100 draws", "bounded")
    report.add_limit(study, "Distance over εₙ", "bounded")
    report.add_limit(study, "ζₙ over distance", "below 1")
