"""Theorem 2.3: the heat kernel prior on the sphere adapts to the smoothness s."""

from functools import partial

import numpy as np
import true_functions
from report import StudyReport, run_study

import credibly as cr

PRIORS = {
    "As printed": cr.priors.HeatKernel(scale=1, constant=1),
    "Default": cr.priors.HeatKernel(),
}


def run_replication(n, rng):
    results = {}
    for s in (1, 2):
        truth = true_functions.make_coefficients(
            s / 2, 100**2
        )  # The k-th harmonic has a degree near √k.
        observations = truth + rng.normal(size=len(truth)) / np.sqrt(n)
        for name, prior in PRIORS.items():
            post = cr.white_noise(observations, n, prior=prior, space=cr.spaces.Sphere())
            draws = post.sample_coefficients(draws=20, rng=rng)
            results[f"{name}, s = {s}"] = cr.theory.lq_distance(draws, truth).mean()
    return results


study = run_study(run_replication, [10**3, 10**4, 10**5, 10**6], 6)
with StudyReport(__file__, "L² distance from the truth") as report:
    for name in PRIORS:
        for s in (1, 2):
            report.add_rate(study, f"{name}, s = {s}", partial(cr.theory.heat_rate, s))
