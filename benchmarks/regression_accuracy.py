"""The default regression's error, coverage and false selections, and the sampler's calibration.

Run: python benchmarks/regression_accuracy.py [replications] [seed]
"""

import sys
from pathlib import Path

import timing  # noqa: F401  # isort: skip
import numpy as np
import pandas as pd
from designs import simulate_autoregressive
from scipy import stats

import credibly as cr
from credibly import priors

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from reference import compute_regression_ranks


def score_replication(X, y, beta, rng):
    post = cr.sparse_regression(X, y, rng=rng)
    low, high = post.interval()
    selected = post.select()
    groups = post.groups()["columns"]
    return {
        "error": np.linalg.norm(post.mean() - beta),
        "covers": np.mean(((low <= beta) & (beta <= high))[beta != 0]) if beta.any() else np.nan,
        "selects": len(selected) > 0,
        "false fraction": np.mean(beta[selected] == 0) if len(selected) else 0,
        "groups": len(groups),
        "true groups": sum(beta[list(group)].any() for group in groups),
    }


def main(replications=50, seed=0):
    rng = np.random.default_rng(seed)
    rows = {}
    for design in [(200, 1000, 10, 0.9), (200, 1000, 0, 0.9), (100, 300, 5, 0.5), (30, 20, 0, 0)]:
        scores = [
            score_replication(*simulate_autoregressive(*design, rng), rng)
            for _ in range(replications)
        ]
        rows[str(design)] = pd.DataFrame(scores).mean()
    print(pd.DataFrame(rows).T.round(3).to_string(), flush=True)
    for shape, slab in [
        ((40, 300), priors.Laplace()),
        ((30, 12), priors.StudentT(3)),
        ((40, 150), priors.PolynomialTail(4, 0.7)),
    ]:
        X = simulate_autoregressive(*shape, 0, 0.9, rng)[0]
        size_prior = priors.BetaBinomial(2, shape[1])
        ranks = compute_regression_ranks(X, size_prior, slab, 4 * replications, rng)
        p_values = [stats.kstest(column, "uniform").pvalue for column in ranks.T]
        print(f"{shape}, {slab}: p-values of uniform ranks {np.round(p_values, 3)}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
