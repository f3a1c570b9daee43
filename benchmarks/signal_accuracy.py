"""Error of the default `denoise`, and the coverage and width of its 95% band, by simulation.

Run: python benchmarks/signal_accuracy.py [replications] [seed]
Set RSCRIPT to an Rscript that has wavethresh.
"""

import sys
import tempfile
from pathlib import Path

import timing  # isort: skip
import numpy as np
import pandas as pd
import pywt
from scipy.signal import lfilter

import credibly as cr

SAMPLE_COUNT, PEER_REPLICATION_COUNT = 1024, 20
TIMES = np.arange(SAMPLE_COUNT) / SAMPLE_COUNT
# The best recorded error of EbayesThresh and wavethresh, shift-averaged, at sd 7 and sd 3.
BEST_R_ERRORS = {
    "Blocks": (0.072, 0.083),
    "Bumps": (0.253, 0.195),
    "HeaviSine": (0.058, 0.041),
    "Doppler": (0.095, 0.086),
}
SIGNALS = {
    name: pywt.data.demo_signal(name, SAMPLE_COUNT)
    for name in [*BEST_R_ERRORS, "Piece-Regular", "Piece-Polynomial"]
}
SIGNALS |= {
    "ECG": pywt.data.ecg().astype(float),
    "Cusps": np.sqrt(np.abs(np.sin(11 * TIMES))),
    # No default of the library was tuned on the signals below.
    "Ramp": pywt.data.demo_signal("Ramp", SAMPLE_COUNT),
    "Sawtooth": (5.3 * TIMES) % 1,
    "Packets": sum(
        np.sin(frequency * TIMES) * np.exp(-(((TIMES - center) / 0.04) ** 2))
        for frequency, center in ((150, 0.25), (500, 0.7))
    ),
    "Stairs": np.floor(9 * TIMES**2) + np.sin(9 * TIMES),
    "Decays": sum(
        np.exp(-40 * (TIMES - start)) * (start <= TIMES) for start in (0.11, 0.42, 0.47, 0.8)
    ),
}


def score_replication(truth, rng):
    post = cr.denoise(truth + rng.standard_normal(SAMPLE_COUNT))
    low, high = post.band()
    covers = np.all((low <= truth) & (truth <= high))
    return {
        "error": np.mean((post.mean() - truth) ** 2),
        "covers": covers,
        "width": np.mean(high - low),
    }


def compute_wavethresh_error(truth, samples):
    """Return the least error of shift-averaged, level-wise thresholding over several settings."""
    with tempfile.TemporaryDirectory() as directory:
        np.savetxt(path := Path(directory) / "data.txt", [truth, *samples])
        output = timing.run_r(
            f"suppressMessages(library(wavethresh)); d <- as.matrix(read.table('{path}'));"
            "fit <- function(y, k, first) AvBasis(convert(threshold(wd(y, k, 'DaubExPhase',"
            "type = 'station'), first:9, 'hard', 'universal', by.level = TRUE)));"
            "score <- function(...) mean((apply(d[-1, ], 1, fit, ...) - d[1, ])^2);"
            "s <- expand.grid(k = c(1, 2, 6), first = 3:6);"
            "cat(min(mapply(score, k = s$k, first = s$first)))"
        )
    return float(output or "nan")


def score_correlated_noise(truth, replications, rng):
    """Use AR(1) noise at 0.7. wavethresh fits the first `PEER_REPLICATION_COUNT` data sets."""
    innovations = rng.normal(0, 0.51**0.5, (replications, SAMPLE_COUNT + 100))
    samples, rows = truth + lfilter([1], [1, -0.7], innovations)[:, 100:], []
    for post in map(cr.denoise, samples):
        (low, high), band = post.interval(), post.band()
        rows.append(
            {
                "error": np.mean((post.mean() - truth) ** 2),
                "pointwise": np.mean((low <= truth) & (truth <= high)),
                "covers": np.all((band[0] <= truth) & (truth <= band[1])),
                "width": np.mean(band[1] - band[0]),
            }
        )
    table, count = pd.DataFrame(rows), PEER_REPLICATION_COUNT
    ratio = table["error"][:count].mean() / compute_wavethresh_error(truth, samples[:count])
    return {**table.mean(), "over wavethresh": ratio}


def main(replications=500, seed=0):
    rng = np.random.default_rng(seed)
    rows = {}
    for name, signal in SIGNALS.items():
        for sd, best_error in zip((7, 3), BEST_R_ERRORS.get(name, (np.nan, np.nan)), strict=True):
            row = pd.DataFrame(
                [score_replication(sd * signal / signal.std(), rng) for _ in range(replications)]
            ).mean()
            rows[name, sd] = {**row, "over R": row["error"] / best_error}
    table = pd.DataFrame(rows).T
    print(table.round(3).to_string())
    print(f"Error over the best in R, geometric mean: {np.exp(np.log(table['over R']).mean()):.3f}")
    rows = {
        (name, sd): score_correlated_noise(
            sd * SIGNALS[name] / SIGNALS[name].std(), replications, rng
        )
        for name in BEST_R_ERRORS
        for sd in (7, 3)
    }
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
