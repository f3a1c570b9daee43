"""Coverage, width and error of additive models, beside mgcv on the same data.

Usage: additive_accuracy.py [REPLICATIONS [PART ...]], where a part is a row count, "irregular",
"coefficients" or "surface". Set RSCRIPT to an Rscript that has mgcv.
"""

import sys
import tempfile
from pathlib import Path

from timing import run_r

# isort: split
import numpy as np
import pandas as pd
from additive_designs import (
    FORMULA,
    LINK_SCALES,
    R_FORMULA,
    TRUTHS,
    evaluate_franke,
    simulate_additive,
)
from scipy.special import expit

import credibly as cr

PEER_REPLICATION_COUNT = 100
# For each data set: the squared error of the predictor, and the mean width of each term's band.
R_SCRIPT = """
suppressMessages(library(mgcv)); set.seed(0); all <- read.csv("{path}")
g <- seq(0.005, 0.995, length=100)
cat(rowMeans(sapply(split(all, all$replication), function(d) {{
  m <- bam({formula}, data=d, family="{family}", discrete=TRUE)
  X <- predict(m, data.frame(x0=g, x1=g, x2=g, x3=g), type="lpmatrix", discrete=FALSE)
  V <- vcov(m, unconditional=TRUE); draws <- rmvn(1000, 0 * coef(m), V)
  c(mean((m$linear.predictors - d$eta)^2), sapply(m$smooth, function(s) {{
    i <- s$first.para:s$last.para; se <- sqrt(rowSums((X[, i] %*% V[i, i]) * X[, i]))
    2 * mean(se) * quantile(apply(abs(X[, i] %*% t(draws[, i]) / se), 2, max), 0.95)
  }}))
}})))
"""


def score_terms(frame, family, truths):
    """Return the squared error of the predictor, and each band's width and coverage."""
    post = cr.fit_gam(frame, FORMULA, family=None if family == "gaussian" else family)
    predictor, widths, indicators = post.mean()[0], [], []
    for j, truth in enumerate(TRUTHS[truths]):
        term, x = post.get_term(f"s(x{j})"), frame[f"x{j}"]
        expected = (truth(term.grid) - truth(x).mean()) / LINK_SCALES[family][1]
        low, high = term.band()
        predictor += np.interp(x, term.grid, term.mean())
        widths.append(np.mean(high - low))
        indicators.append(np.all((low <= expected) & (expected <= high)))
    return [np.mean((predictor - frame.eta) ** 2), *widths, *indicators]


def report_terms(row_count, family, truths, replication_count, rng):
    frames = [simulate_additive(row_count, family, rng, truths) for _ in range(replication_count)]
    scores = np.array([score_terms(frame, family, truths) for frame in frames])
    text = f"{truths}, {family}, n = {row_count}: covers {scores[:, 5:].mean(axis=0).round(3)}"
    text += f", error and widths {scores[:, :5].mean(axis=0).round(4)}"
    count = PEER_REPLICATION_COUNT
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "data.csv")
        pd.concat(dict(enumerate(frames[:count])), names=["replication", "row"]).to_csv(path)
        if output := run_r(R_SCRIPT.format(path=path, formula=R_FORMULA, family=family)):
            ratios = scores[:count, :5].mean(axis=0) / np.array(output.split(), float)
            text += f", over mgcv's {ratios.round(2)}"
    print(text, flush=True)


def report_coefficients(row_count, replication_count, rng):
    """The linear covariate has the correlation 0.7 with that of the smooth."""
    samplers = {
        "normal": lambda eta: rng.normal(eta),
        "skewed, unequal": lambda eta: eta + np.exp(eta / 3) * (rng.exponential(size=len(eta)) - 1),
        "binomial": lambda eta: rng.binomial(1, expit(eta)),
    }
    for name, sample in samplers.items():
        indicators = []
        for _ in range(replication_count):
            x = rng.random(row_count)
            z = 0.7 * (x - 0.5) * 12**0.5 + rng.normal(0, 0.51**0.5, row_count)
            columns = {"x": x, "z": z, "y": sample(np.sin(6 * x) + z / 2)}
            low, high = cr.fit_gam(columns, "y ~ s(x) + z").interval()
            indicators.append(low[1] < 0.5 < high[1])
        print(f"coefficient, {name}, n = {row_count}: covers {np.mean(indicators):.3f}", flush=True)


def report_surface(row_count, replication_count, rng):
    scores = []
    for _ in range(replication_count):
        x = rng.random((row_count, 2))
        post = cr.curve(x, rng.normal(evaluate_franke(*x.T), 0.1))
        (low, high), expected = post.band(), evaluate_franke(*post.grid.T)
        error = np.sqrt(np.mean((post.mean(x[:1000]) - evaluate_franke(*x[:1000].T)) ** 2))
        scores.append([error, np.mean(high - low), np.all((low < expected) & (expected < high))])
    print(f"surface, n = {row_count}: RMSE, width, covers {np.mean(scores, axis=0).round(4)}")


def main():
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 300
    for part in sys.argv[2:] or ["200", "1000", "10000", "irregular", "coefficients", "surface"]:
        rng = np.random.default_rng(list(part.encode()))
        if part == "coefficients":
            report_coefficients(200, count, rng)
            report_coefficients(2000, count, rng)
        elif part == "surface":
            report_surface(1000, count // 5, rng)
            report_surface(100_000, count // 100, rng)
        elif part == "irregular":
            report_terms(1000, "gaussian", "irregular", count, rng)
        else:
            for family in LINK_SCALES:
                report_terms(int(part), family, "smooth", count, rng)


if __name__ == "__main__":
    main()
