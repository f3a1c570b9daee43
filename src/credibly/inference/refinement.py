"""Selection of the basis size: double it until the fit resolves what the data show."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from credibly._core import Floats

MIN_SIGNAL_TO_NOISE_RATIO = 0.1  # A term's prior variance, over the variance of its estimate.


class BasisTrial[Fit](NamedTuple):
    """A fit at one basis size, and the model's assessment of it."""

    fit: Fit
    basis_size: int
    log_evidence: float
    is_underresolved: bool  # Whether a larger basis would follow the data more closely.
    warm_start: Any = None  # For the fit at the next size.
    # Real data have some detail at every scale. If doubling the basis to this size raised the log
    # evidence by less than this, following more of it is not worth the time.
    min_gain: float = -math.inf


def select_basis_size[Fit](
    run_trial: Callable[[int, Any], BasisTrial[Fit]],
    basis_size: int,
    max_size: int,
    warm_start: Any = None,
) -> BasisTrial[Fit]:
    """Call `run_trial(basis_size, warm_start)` at doubling sizes, and return the last trial.

    It is still underresolved if the size reached `max_size`, or the gain fell below its minimum.
    """
    previous_log_evidence = -math.inf
    while True:
        trial = run_trial(basis_size, warm_start)
        gain = trial.log_evidence - previous_log_evidence
        if not trial.is_underresolved or basis_size >= max_size or gain < trial.min_gain:
            return trial
        previous_log_evidence, warm_start = trial.log_evidence, trial.warm_start
        basis_size = min(2 * basis_size, max_size)
        del trial  # A fit can hold several arrays as large as the data.


def has_informative_tail(signals: Floats, effective_dof: float) -> bool:
    """Return whether the data inform the last tenth of a basis, by its signal-to-noise ratios."""
    # Where the data are concentrated, terms overlap and have fewer degrees of freedom than their
    # ratios imply. The data are then locally more informative than those averages show.
    independence = effective_dof / (float(np.sum(signals / (1 + signals))) + 1e-300)
    # The cost grows as the cube of the size, so the threshold rises for a large basis.
    threshold = MIN_SIGNAL_TO_NOISE_RATIO * min(max(len(signals) / 256, 1) ** 2, 5)
    return float(signals[-(len(signals) // 10 + 1) :].mean()) > threshold * independence + 1e-6
