"""Arithmetic on logarithms."""

import numpy as np

from credibly._core import Floats


def log_sum_exp_columns(log_values: Floats) -> Floats:
    """Return log Σ exp along the first axis. SciPy's `logsumexp` takes five times as long."""
    if len(log_values) == 1:
        return np.asarray(log_values[0])
    maximum = log_values.max(axis=0)
    return np.asarray(maximum + np.log(np.exp(log_values - maximum).sum(axis=0)))
