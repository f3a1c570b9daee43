"""A fast evaluation of Student's t distribution."""

import math

import numpy as np
from scipy.special import ndtr, stdtr

from credibly._core import Floats


def compute_cdf_and_pdf(t: Floats, dof: float) -> tuple[Floats, Floats]:
    """Return the CDF and density at `t`. An infinite `dof` gives the normal distribution."""
    if math.isinf(dof):
        return ndtr(t), np.exp(-t * t / 2) / math.sqrt(2 * math.pi)
    log_kernel = np.log1p(t * t / dof)
    log_constant = math.lgamma((dof + 1) / 2) - math.lgamma(dof / 2) - math.log(math.pi * dof) / 2
    density = np.exp(log_constant - (dof + 1) / 2 * log_kernel)
    if dof < 12:
        return np.asarray(stdtr(dof, t), np.float64), density
    # Hill's (1970) normalising transformation is accurate to 1e-9 here, and ten times as fast.
    z2, b = (dof - 0.5) * log_kernel, 48 * (dof - 0.5) ** 2
    correction = (((0.4 * z2 + 3.3) * z2 + 24) * z2 + 85.5) / (0.8 * z2 * z2 + 100 + b)
    return ndtr(np.copysign(np.sqrt(z2), t) * (1 + (z2 + 3 - correction) / b)), density
