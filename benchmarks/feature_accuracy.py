"""Coverage, width and error of the default `curve` on truths with local features, by simulation.

Run: python benchmarks/feature_accuracy.py [replications] [300 2000 limit]
The ratios are on the first data sets only: to the stationary prior `Series()`, and to mgcv's
adaptive smoother if RSCRIPT is an Rscript that has mgcv.
"""

import sys
import tempfile
from pathlib import Path

import timing  # isort: skip
import numpy as np
from feature_designs import HOMOGENEOUS_TRUTHS, NOISE_SD, TRUTHS, simulate

import credibly as cr

STATIONARY_COUNT = 20
MGCV_COUNTS = {300: 12, 2000: 6}


def score_fit(x, y, truth, prior=None):
    post = cr.curve(x, y, prior=prior)
    low, high = post.band(x)
    covers = np.all((low <= truth) & (truth <= high))
    return covers, np.mean(high - low), np.mean((post.mean(x) - truth) ** 2), len(post.features) > 0


def compute_mgcv_error(data_sets):
    """Return the mean squared error of mgcv's adaptive smoother, or NaN without R."""
    with tempfile.TemporaryDirectory() as directory:
        rows = [np.column_stack([0 * data[0] + i, *data]) for i, data in enumerate(data_sets)]
        np.savetxt(path := Path(directory) / "data.txt", np.vstack(rows))
        output = timing.run_r(
            f"library(mgcv); d <- read.table('{path}', col.names = c('i', 'x', 'y', 'f'));"
            "fit <- function(d) gam(y ~ s(x, bs='ad', k=100, m=10), data = d, method = 'REML');"
            "cat(mean(sapply(split(d, d$i), function(d) mean((fitted(fit(d)) - d$f)^2))))"
        )
    return float(output or "nan")


def report_truth(name, row_count, replication_count):
    data_sets = [simulate(name, row_count, seed) for seed in range(replication_count)]
    scores = np.array([score_fit(*data) for data in data_sets])
    is_homogeneous = name in HOMOGENEOUS_TRUTHS
    # Without features the two fits are the same, so only the others are repeated.
    count = replication_count if is_homogeneous else STATIONARY_COUNT
    stationary = [
        score_fit(*data, cr.priors.Series()) if row[3] else row
        for data, row in zip(data_sets[:count], scores, strict=False)
    ]
    _, width_ratio, error_ratio = scores[:count, :3].mean(axis=0) / (
        np.mean(stationary, axis=0)[:3] + 1e-300
    )
    count = MGCV_COUNTS[row_count]
    mgcv_error = np.nan if is_homogeneous else compute_mgcv_error(data_sets[:count])
    paired_error = scores[:count, 2].mean()
    covers, width, error, detected = scores.mean(axis=0)
    print(
        f"{name:20} n = {row_count:4}: covers {covers:.1%}, detects {detected:.0%}; width "
        f"{width:.2f}, {width_ratio:.2f} of stationary; 1000 × error {1000 * error:.2f}, "
        f"{error_ratio:.2f} of stationary; in the first {count}, {1000 * paired_error:.3f}, "
        f"{paired_error / mgcv_error:.2f} of mgcv",
        flush=True,
    )


def report_detection_limit(row_count, replication_count):
    """Simulate a peak and a jump at the heights that the manual gives as the limit."""
    rng = np.random.default_rng(row_count)
    threshold = NOISE_SD * (np.sqrt(2 * np.log(row_count)) + 4)
    x, point_count = np.linspace(0, 1, row_count), 10
    for name, shape, height in (
        ("peak", lambda d: 0.5 ** (2 * d * row_count / point_count) ** 2, 1.2 / point_count**0.5),
        ("jump", lambda d: d > 0, 8 / row_count**0.5),
    ):
        scores = []
        for _ in range(replication_count):
            truth = np.sin(4 * x) + threshold * height * shape(x - rng.uniform(0.2, 0.8))
            scores.append(score_fit(x, rng.normal(truth, NOISE_SD), truth))
        covers, *_, detected = np.mean(scores, axis=0)
        print(f"{name} at the limit, n = {row_count}: covers {covers:.0%}, detects {detected:.0%}")


if __name__ == "__main__":
    replications = int(sys.argv[1]) if sys.argv[1:] else 300
    for part in sys.argv[2:] or ["300", "2000", "limit"]:
        if part == "limit":
            for size in (200, 2000, 20_000):
                report_detection_limit(size, min(replications, 100))
            continue
        for truth_name in TRUTHS:
            report_truth(truth_name, int(part), replications)
