"""Proposition 1.2: a slab with tails lighter than Laplace's shrinks large means too far."""

import numpy as np
from report import StudyReport, run_study

import credibly as cr

POWERS = {"Power 2": 2, "Power 1.5": 1.5, "Power 1": 1}


def run_replication(magnitude, rng):
    truth = magnitude * (np.arange(500) < 10)
    x = truth + rng.normal(size=500)
    results = {}
    for name, power in POWERS.items():
        draws = cr.sparse_means(x, 1, slab=cr.priors.ExpPower(power, 1)).sample(draws=20, rng=rng)
        results[name] = cr.theory.lq_distance(draws, truth).mean()
    return results


study = run_study(run_replication, [100, 300, 1000, 3000], 20)
with StudyReport(__file__, "distance from the truth", size_label="height") as report:
    for name, power in POWERS.items():
        # The lower bound of Proposition 1.2 grows as this power of the non-zero means.
        report.add_rate(study, name, lambda magnitude, power=power: magnitude ** (power - 1))
