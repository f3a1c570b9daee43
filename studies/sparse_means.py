"""Theorems 2.5 and 2.6: dimension and recovery, and the mean against the median for q < 1."""

import numpy as np
from report import StudyReport, run_study

import credibly as cr
from credibly.theory import dq_distance, sparse_rate


def run_replication(n, rng):
    nonzero_count = round(np.sqrt(n))
    # The non-zero means have the least favorable magnitude.
    truth = np.sqrt(2 * np.log(n / nonzero_count)) * (np.arange(n) < nonzero_count)
    post = cr.sparse_means(truth + rng.normal(size=n), 1, slab=cr.priors.Laplace(1))
    draws = post.sample(draws=4, rng=rng)
    return {
        "Size over the true size": post.size() @ np.arange(n + 1) / nonzero_count,
        "Posterior, q = 2": dq_distance(draws, truth).mean(),
        "Posterior, q = ½": dq_distance(draws, truth, q=0.5).mean(),
        "Median, q = ½": dq_distance(post.median(), truth, q=0.5),
        "Mean, q = ½": dq_distance(post.mean(), truth, q=0.5),
    }


def make_minimax_rate(q):
    return np.vectorize(lambda n: sparse_rate(np.sqrt(n), n, q=q))


study = run_study(run_replication, [10**3, 10**4, 10**5, 10**6], 20)
with StudyReport(__file__, "loss", "ratio") as report:
    report.add_rate(study, "Posterior, q = 2", make_minimax_rate(2))
    report.add_rate(study, "Posterior, q = ½", make_minimax_rate(0.5))
    report.add_rate(study, "Median, q = ½", make_minimax_rate(0.5))
    # Each zero has a posterior mean of order p / n, so their total loss is n (p / n)^q.
    report.add_rate(study, "Mean, q = ½", lambda n: n**0.75)
    report.add_limit(study, "Size over the true size", "bounded")
