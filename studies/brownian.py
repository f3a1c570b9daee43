"""Theorem 1.3: Brownian motion on a log density contracts at n^(−1/4), however smooth the truth."""

import true_functions
from report import StudyReport, run_study
from true_functions import GRID

import credibly as cr


def run_replication(n, rng):
    results = {}
    for smoothness in (0.5, 2):
        truth = true_functions.make_density(true_functions.make_function(smoothness) / 2)
        x = true_functions.sample_density(truth, n, rng)
        post = cr.density(x, prior=cr.priors.BrownianMotion(1), bounds=(0, 1), rng=rng)
        draws = post.sample(GRID, draws=50, rng=rng)
        results[f"β = {smoothness}"] = cr.theory.hellinger(draws, truth, weights=1 / 4096).mean()
    return results


study = run_study(run_replication, [300, 1000, 3000, 10000], 10)
with StudyReport(__file__, "Hellinger distance from the truth") as report:
    for name in ("β = 0.5", "β = 2"):
        report.add_rate(study, name, lambda n: n**-0.25)
