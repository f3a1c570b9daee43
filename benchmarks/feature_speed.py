"""The time of the default `curve` with its band, beside the stationary prior and mgcv.

Run: python benchmarks/feature_speed.py
Set RSCRIPT to an Rscript that has mgcv.
"""

import timing  # isort: skip
import numpy as np
from feature_designs import simulate

import credibly as cr

MGCV_SETUP = "library(mgcv); set.seed(0); x <- runif(2000); y <- {} + rnorm(2000, 0, 0.4)"
MGCV_CALL = "gam(y ~ s(x, bs = 'ad', k = 100, m = 10), method = 'REML')"
R_TRUTHS = {
    "jump": "sin(4 * x) + 1.5 * (x > 0.55)",
    "cusp": "2 * sqrt(abs(x - 0.5))",
    "peak": "x + 2 * exp(-0.5 * ((x - 0.3) / 0.006)^2)",
    "three jumps": "x + 1.5 * (x > 0.2) - 2 * (x > 0.47) + 1.2 * (x > 0.8)",
}


def time_curve(name, row_count, prior=None):
    """Return the mean seconds over several data sets, whose rows are shuffled."""
    order = np.random.default_rng(0).permutation(row_count)
    seeds = range(2 if row_count > 10**5 else 8)
    data_sets = [np.array(simulate(name, row_count, seed))[:2, order] for seed in seeds]

    def fit_all():
        for x, y in data_sets:
            cr.curve(x, y, prior=prior).band()

    return timing.measure_cpu_time(fit_all, 1) / len(data_sets)


if __name__ == "__main__":
    for size in (300, 2000, 10**6):
        seconds, stationary = (time_curve("sine", size, p) for p in (None, cr.priors.Series()))
        print(f"sine, n = {size:,}: {seconds:.3f} s, {seconds / stationary:.2f} times stationary")
    for truth_name, formula in R_TRUTHS.items():
        seconds = time_curve(truth_name, 2000)
        mgcv = timing.time_r_call(MGCV_SETUP.format(formula), MGCV_CALL) or np.nan
        print(
            f"{truth_name}: {seconds:.2f} s at n = 2,000, {mgcv / seconds:.1f} times as fast as "
            f"mgcv; {time_curve(truth_name, 10**6):.2f} s at 10^6"
        )
