"""The time of an additive posterior with all its bands, beside mgcv's point estimate.

Set RSCRIPT to an Rscript that has mgcv. With the argument "scale", it times the largest cases.
"""

import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from timing import measure_cpu_time, time_r_call

# isort: split
import numpy as np
from additive_designs import FORMULA, LINK_SCALES, R_FORMULA, TRUTHS, simulate_additive

import credibly as cr


def fit_with_bands(data, formula=FORMULA, family=None):
    post = cr.fit_gam(data, formula, family=None if family == "gaussian" else family)
    return [post.get_term(name).band() for name in post.terms if name.startswith("s(")]


def report_ratio(row_count, family, rng):
    frame = simulate_additive(row_count, family, rng)
    seconds = measure_cpu_time(partial(fit_with_bands, frame, family=family), 2)
    call = 'gam({}, method="REML")' if row_count <= 1000 else "bam({}, discrete=TRUE)"
    with tempfile.TemporaryDirectory() as directory:
        frame.to_numpy(float).T.tofile(path := Path(directory, "data.bin"))
        setup = (
            f'library(mgcv); d <- data.frame(matrix(readBin("{path}", "double", {frame.size}), '
            f"{row_count})); names(d) <- c{tuple(frame.columns)}"
        )
        peer = time_r_call(setup, call.format(f'{R_FORMULA}, data=d, family="{family}"'))
    ratio = f", {peer / seconds:.1f} times as fast as {call[:3]}" if peer else ""
    print(f"{family}, n = {row_count:,}: {seconds:.2f} s{ratio}", flush=True)


def report_scale(rng):
    x, groups = rng.random((20, 10**5)), rng.integers(10**4, size=10**5)
    columns = {f"x{j}": column for j, column in enumerate(x)} | {"g": groups}
    total = sum(TRUTHS["smooth"][j % 4](column) for j, column in enumerate(x))
    cases = {
        "20 smooths, n = 100,000": (total, " + ".join(f"s(x{j})" for j in range(20))),
        "10,000 levels, n = 100,000": (x[0] + rng.normal(size=10**4)[groups], "s(x0) + re(g)"),
    }
    for name, (mean, terms) in cases.items():
        fit = partial(fit_with_bands, columns | {"y": rng.normal(mean)}, f"y ~ {terms}")
        print(f"{name}: {measure_cpu_time(fit, 1):.1f} s")
    frame, start = (
        simulate_additive(10**7, "gaussian", rng).drop(columns="eta"),
        time.process_time(),
    )
    fit_with_bands(frame)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"n = 10,000,000: {time.process_time() - start:.0f} s, {gigabytes:.2f} GB in all")


if __name__ == "__main__":
    if "scale" in sys.argv:
        report_scale(np.random.default_rng(0))
    else:
        for row_count in (10**3, 10**5, 10**6):
            for family in LINK_SCALES:
                report_ratio(row_count, family, np.random.default_rng(0))
