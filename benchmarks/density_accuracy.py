"""The default density's error, and the coverage of its bands and intervals.

Run: python benchmarks/density_accuracy.py [replications] [seed] [n] ['substring|another']
"""

import sys

import timing  # noqa: F401  # isort: skip
import numpy as np
import pandas as pd
from densities import DIFFICULT_DENSITIES, HELD_OUT_DENSITIES, STANDARD_DENSITIES
from scipy.special import entr

import credibly as cr

WITHOUT_MOMENTS = ("Cauchy", "Beta(½, ½)")


class TrueDensity:
    """A distribution's density and CDF on a fine grid, and its functionals."""

    def __init__(self, distribution):
        probabilities = np.linspace(1e-6, 1 - 1e-6, 4001)
        self.x = x = np.union1d(
            distribution.ppf(probabilities), np.linspace(*distribution.ppf([1e-6, 1 - 1e-6]), 4001)
        )
        self.pdf, self.cdf = distribution.pdf(x), distribution.cdf(x)
        self.is_central = (self.cdf > 0.01) & (self.cdf < 0.99)
        self.upper_decile = float(distribution.ppf(0.9))
        mean = np.trapezoid(x * self.pdf, x)
        self.functionals = {
            "mean": mean,
            "variance": np.trapezoid((x - mean) ** 2 * self.pdf, x),
            "median": float(distribution.ppf(0.5)),
            "entropy": np.trapezoid(entr(self.pdf), x),
            "integral_of_square": np.trapezoid(self.pdf**2, x),
        }


def is_covered(value, interval):
    low, high = interval
    return (low <= value) & (value <= high)


def score_replication(sample, bounds, truth, rng):
    post = cr.density(sample, bounds=bounds, rng=rng)
    x, is_central = truth.x, truth.is_central
    low, high = post.band(x[is_central])
    row = {
        "error": 1000 * np.trapezoid((post.mean(x) - truth.pdf) ** 2, x),
        "band": is_covered(truth.pdf[is_central], (low, high)).all(),
        "area": np.trapezoid(high - low, x[is_central]),
        "width": np.trapezoid(high - low, x[is_central]) / np.ptp(x[is_central]),
        "cdf band": is_covered(truth.cdf, post.cdf.band(x)).all(),
        "process band": is_covered(truth.cdf, cr.distribution(sample, rng=rng).band(x)).all(),
        "tail": is_covered(0.1, post.probability(above=truth.upper_decile, draws=1000).interval()),
    }
    for name, value in truth.functionals.items():
        row[name[:8]] = is_covered(value, post.functional(name, draws=1000).interval())
    return row


def main(replications="200", seed="0", n="1000", name_filter=""):
    rows = {}
    for name, case in (STANDARD_DENSITIES | DIFFICULT_DENSITIES | HELD_OUT_DENSITIES).items():
        if any(pattern in name for pattern in name_filter.split("|")):
            truth = TrueDensity(case.distribution)
            scores = []
            for replication in range(int(replications)):
                rng = np.random.default_rng([int(seed), replication, *name.encode()])
                sample = case.distribution.rvs(size=int(n), random_state=rng)
                scores.append(score_replication(sample, case.bounds, truth, rng))
            row = pd.DataFrame(scores).mean()
            if name in WITHOUT_MOMENTS:
                row[["mean", "variance", "entropy", "integral"]] = np.nan
            rows[name] = {"over best": row["error"] / (case.best_error or np.nan), **row}
    table = pd.DataFrame(rows).T
    print(table.round(3).to_string())
    print(table.iloc[:, 2:].mean().round(3).to_string())
    ratios = table["over best"].filter(like="MW")
    print(f"Error over the best peer's, geometric mean: {np.exp(np.log(ratios).mean()):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
