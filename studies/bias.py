"""Proposition 3.1: a slight change to the prior biases the posterior of a delay."""

import numpy as np
from report import StudyReport, run_study

import credibly as cr

SAMPLE_COUNT = 512
DELAY = 0.25
RANKS = np.arange(1.0, SAMPLE_COUNT)
TRUTH = RANKS**-2.5  # k^(−1/2 − β), for β = 2.
PRIORS = {"Equal": cr.priors.Series(4, 1), "Unequal": cr.priors.CustomSeries(RANKS**-4.5)}
SIGNALS = [
    cr.spaces.Circle(1).eigenfunctions((np.arange(SAMPLE_COUNT) - delay) / SAMPLE_COUNT, len(TRUTH))
    @ TRUTH
    for delay in (0, DELAY)
]


def run_replication(n, rng):
    y, z = rng.normal(SIGNALS, noise := np.sqrt(SAMPLE_COUNT / n))
    results = {}
    for name, prior in PRIORS.items():
        post = cr.align(y, z, prior=prior, noise=noise, periodic=True)
        low, high = post.interval()
        results[f"{name} variances: bias in sds"] = (post.mean() - DELAY) / post.sd()
        results[f"{name} variances: coverage"] = low < DELAY < high
    return results


sizes = [10**4, 10**7, 10**10, 10**13, 10**16]
study = run_study(run_replication, sizes, 400)
predicted = [cr.theory.alignment_bias(PRIORS["Unequal"], TRUTH, n).sds for n in sizes]
with StudyReport(__file__, "bias, in posterior sds", "coverage at 95%") as report:
    report.add_limit(study, "Equal variances: bias in sds", 0, panel=0)
    description = f"{predicted[0]:.3g}, then {predicted[-1]:.3g}"
    report.add_limit(study, "Unequal variances: bias in sds", description, panel=0)
    report.axes[0].plot(sizes, predicted, "--", c="C1")
    report.add_limit(study, "Equal variances: coverage", 0.95)
    report.add_limit(study, "Unequal variances: coverage", "tends to 0")
