"""Error, coverage and false discoveries of the default `sparse_means`, by simulation.

Run: python benchmarks/means_accuracy.py [replications] [seed]
"""

import sys

import timing  # noqa: F401  # isort: skip
import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import false_discovery_control

import credibly as cr

FDR = 0.10
# Total squared error of EbayesThresh 1.4-12 (posterior median, fitted Laplace slab), by (k, A).
EBAYESTHRESH_ERRORS = {
    (5, 3): 36, (5, 4): 33, (5, 5): 18, (5, 7): 10,
    (50, 3): 213, (50, 4): 156, (50, 5): 101, (50, 7): 73,
    (500, 3): 860, (500, 4): 878, (500, 5): 791, (500, 7): 663,
}  # fmt: skip


def make_scenario(n, k, sample_effects, sample_se=lambda rng, n: 1.0, scale_by_se=False):
    """Return a sampler of `n` means and their standard errors.

    The first `k` means come from `sample_effects`, in units of their standard errors if
    `scale_by_se`. The others are zero.
    """

    def sample_scenario(rng):
        standard_errors = sample_se(rng, n)
        theta = np.zeros(n)
        theta[:k] = sample_effects(rng, k)
        return theta * standard_errors if scale_by_se else theta, standard_errors

    return sample_scenario


def make_constant_sampler(value):
    return lambda rng, k: value


def make_normal_sampler(mean, sd):
    return lambda rng, k: rng.normal(mean, sd, k)


def sample_lognormal(rng, n):
    return rng.lognormal(0, 0.7, n)


SPARSE_SCENARIOS = {
    f"{k} at {a}": make_scenario(1000, k, make_constant_sampler(a)) for k, a in EBAYESTHRESH_ERRORS
}
OTHER_SCENARIOS = {
    "noise": make_scenario(1000, 0, make_constant_sampler(0)),
    "noise, n = 20": make_scenario(20, 0, make_constant_sampler(0)),
    "noise, n = 10^4": make_scenario(10_000, 0, make_constant_sampler(0)),
    "all N(0, 0.09)": make_scenario(1000, 1000, make_normal_sampler(0, 0.3)),
    "all N(0, 0.25)": make_scenario(1000, 1000, make_normal_sampler(0, 0.5)),
    "all N(0, 0.25), n = 200": make_scenario(200, 200, make_normal_sampler(0, 0.5)),
    "all at 0.3": make_scenario(1000, 1000, make_constant_sampler(0.3)),
    "all N(0, 1)": make_scenario(1000, 1000, make_normal_sampler(0, 1)),
    "all N(0, 100), n = 100": make_scenario(100, 100, make_normal_sampler(0, 10)),
    "all U(2, 12)": make_scenario(1000, 1000, lambda rng, k: rng.uniform(2, 12, k)),
    "all U(7, 15), n = 12": make_scenario(12, 12, lambda rng, k: rng.uniform(7, 15, k)),
    "20 N(0, 25)": make_scenario(1000, 20, make_normal_sampler(0, 5)),
    "200 N(0, 4)": make_scenario(1000, 200, make_normal_sampler(0, 2)),
    "500 N(0, 9)": make_scenario(1000, 500, make_normal_sampler(0, 3)),
    "100 Laplace(3)": make_scenario(1000, 100, lambda rng, k: rng.laplace(0, 3, k)),
    "100 Cauchy(2)": make_scenario(1000, 100, lambda rng, k: 2 * rng.standard_cauchy(k)),
    "300 at ±2.5": make_scenario(1000, 300, lambda rng, k: rng.choice([-2.5, 2.5], k)),
    "10 at 3.5, n = 50": make_scenario(50, 10, make_constant_sampler(3.5)),
    "unequal, noise": make_scenario(1000, 0, make_constant_sampler(0), sample_lognormal),
    "unequal, 100 at 4": make_scenario(1000, 100, make_constant_sampler(4), sample_lognormal),
    "unequal, 100 at 4 se": make_scenario(
        1000, 100, make_constant_sampler(4), sample_lognormal, scale_by_se=True
    ),
    "unequal, 200 N(0, 9)": make_scenario(1000, 200, make_normal_sampler(0, 3), sample_lognormal),
    "unequal, the precise 500 at 3": make_scenario(
        1000, 500, make_constant_sampler(3), lambda rng, n: np.repeat([1, 2], 500)
    ),
    "unequal, the precise 100 at 4": make_scenario(
        1000, 100, make_constant_sampler(4), lambda rng, n: np.sort(sample_lognormal(rng, n))
    ),
    "unequal, all N(0, 0.25)": make_scenario(
        1000, 1000, make_normal_sampler(0, 0.5), sample_lognormal
    ),
}


def estimate_npmle_means(x):
    """Return the posterior means under the nonparametric maximum likelihood prior, by EM."""
    atoms = np.linspace(x.min(), x.max(), 120)
    likelihoods, weights = np.exp(-((x[:, None] - atoms) ** 2) / 2), np.full(120, 1 / 120)
    for _ in range(1000):
        weights = weights * (1 / (likelihoods @ weights) @ likelihoods) / len(x)
        weights[weights < 1e-100] = 0  # Subnormal numbers are slow.
    return likelihoods @ (weights * atoms) / (likelihoods @ weights)


def score_replication(sample_scenario, rng):
    theta, se = sample_scenario(rng)
    x = theta + se * rng.standard_normal(len(theta))
    post = cr.sparse_means(x, se)
    laplace = cr.sparse_means(x, se, size_prior=cr.priors.Binomial(), slab=cr.priors.Laplace())
    low, high = post.interval()
    covered = (low <= theta) & (theta <= high)
    adjusted_p_values = false_discovery_control(2 * ndtr(-np.abs(x / se)))
    row = {
        "error": np.sum((post.mean() - theta) ** 2),
        "Laplace error": np.sum((laplace.mean() - theta) ** 2),
        "covered": covered.mean(),
        "signals covered": covered[theta != 0].mean() if theta.any() else np.nan,
        "BH discoveries": np.count_nonzero(theta[adjusted_p_values <= FDR]),
    }
    if sample_scenario in SPARSE_SCENARIOS.values():
        row["NPMLE error"] = np.sum((estimate_npmle_means(x) - theta) ** 2)
    fits = {"": post} | ({", se estimated": cr.sparse_means(x)} if np.ndim(se) == 0 else {})
    for suffix, fit in fits.items():
        selected = theta[fit.select(FDR)]
        row["discoveries" + suffix] = np.count_nonzero(selected)
        row["FDR" + suffix] = np.count_nonzero(selected == 0) / max(len(selected), 1)
    return row | {"estimated se": fit.noise if np.ndim(se) == 0 else np.nan}


def main(replications=200, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            name: pd.DataFrame(
                [score_replication(sample_scenario, rng) for _ in range(replications)]
            ).mean()
            for name, sample_scenario in (SPARSE_SCENARIOS | OTHER_SCENARIOS).items()
        }
    ).T
    print(table.round(3).to_string())
    needles = table.loc[list(SPARSE_SCENARIOS)]
    peers = {"EbayesThresh": list(EBAYESTHRESH_ERRORS.values()), "NPMLE": needles["NPMLE error"]}
    for name, errors in peers.items():
        ratio = np.exp(np.log(needles["error"] / errors).mean())
        print(f"Needles error over that of {name}, geometric mean: {ratio:.3f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
