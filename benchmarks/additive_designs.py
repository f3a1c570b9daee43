"""The test problems of additive models, and mgcv's fits to them."""

import numpy as np
import pandas as pd
from scipy.special import expit

FORMULA = "y ~ s(x0) + s(x1) + s(x2) + s(x3)"
R_FORMULA = "y ~ " + " + ".join(f's(x{j}, bs="cr", k=20)' for j in range(4))
# The first set is from Gu and Wahba (1991).
TRUTHS = {
    "smooth": [
        lambda x: 2 * np.sin(np.pi * x),
        lambda x: np.exp(2 * x),
        lambda x: 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10,
        lambda x: 0 * x,
    ],
    "irregular": [
        lambda x: 6 * np.abs(x - 0.7),
        lambda x: 4 * expit(25 * (x - 0.3)),
        lambda x: 3 * x,
        lambda x: 2 * np.sin(9 * x**2),
    ],
}
# The predictor is (sum of the terms − shift) / scale.
LINK_SCALES = {"gaussian": (0, 1), "binomial": (8, 2.5), "poisson": (0, 7)}


def simulate_additive(row_count, family, rng, truths="smooth"):
    """Return the columns x0 to x3, y, and the true predictor eta."""
    x = rng.random((4, row_count))
    shift, scale = LINK_SCALES[family]
    eta = (sum(f(column) for f, column in zip(TRUTHS[truths], x, strict=True)) - shift) / scale
    if family == "gaussian":
        y = rng.normal(eta, 2)
    else:
        y = rng.binomial(1, expit(eta)) if family == "binomial" else rng.poisson(np.exp(eta))
    return pd.DataFrame({f"x{j}": x[j] for j in range(4)} | {"y": y, "eta": eta})


def evaluate_franke(x, y):
    """Return the test surface of Franke (1979)."""
    x, y = 9 * x, 9 * y
    return (
        0.75 * np.exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4)
        + 0.75 * np.exp(-((x + 1) ** 2) / 49 - (y + 1) / 10)
        + 0.5 * np.exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4)
        - 0.2 * np.exp(-((x - 4) ** 2) - (y - 7) ** 2)
    )
