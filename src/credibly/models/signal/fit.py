"""The public function `denoise`."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from credibly._core import (
    Seed,
    check_number,
    check_type,
    derive_seed,
    get_index,
    get_name,
    limit_blas_threads,
    to_vector,
    warn_missing,
)
from credibly.inference.wavelet.interpolation import fit_signal
from credibly.models.signal.simulation import SignalSimulator
from credibly.posterior import AxisLabels, CurvePosterior, FitInfo
from credibly.posterior.signal import build_signal_posterior, build_signal_report
from credibly.priors import ProductPrior
from credibly.spaces import Interval


@limit_blas_threads()
def denoise(
    y: ArrayLike, *, prior: ProductPrior | None = None, noise: float | None = None, rng: Seed = None
) -> CurvePosterior:
    """Return the posterior of a signal f from samples y = f + noise at positions 0, 1, 2, ….

    Parameters
    ----------
    y
        Evenly spaced samples, with shape (sample_count,), of which at least 16 are observed.
        Missing values are interpolated, with wider intervals.
    prior
        A `Wavelet`, `SparseWavelet` or `Series` prior, in a single basis. The default averages
        sparse wavelet posteriors over every shift and three families, and is far more accurate.
    noise
        The standard deviation of the noise, which is then assumed to be white. If `None`, it is
        estimated from the fine detail coefficients and, under the default prior, may be correlated.
    rng
        The seed of the draws that `band` and `functional` use. The fit itself is deterministic.

    Returns
    -------
    CurvePosterior
        The posterior of f on [0, sample_count − 1], with one grid point per sample.

    Examples
    --------
    >>> steps = np.repeat([0.0, 5.0, 2.0], 100)
    >>> post = denoise(steps + np.random.default_rng(0).normal(size=300))
    >>> post.mean([50, 150, 250]).round()
    array([0., 5., 2.])
    """
    check_type(prior, "prior", ProductPrior | None, "cr.priors.SparseWavelet()")
    values = to_vector(y, "y")
    noise_sd = None if noise is None else check_number(noise, "noise")
    observed = np.flatnonzero(~np.isnan(values))
    last_index = max(len(values) - 1, 1)
    signal = fit_signal(values[observed], observed / last_index, last_index, noise_sd, prior)
    missing_count = len(values) - len(observed)
    warn_missing(missing_count, len(values))
    domain, samples = Interval(0, last_index), values[observed]
    info = FitInfo(
        build_signal_report(
            signal, domain, samples, missing_count, is_noise_known=noise is not None
        ),
        AxisLabels(get_name(get_index(y)), get_name(y)),
        get_index(y),
        derive_seed(rng),
        simulator=SignalSimulator(
            len(values),
            observed,
            signal.noise_level.spectrum,
            partial(denoise, prior=prior, noise=noise),
        ),
    )
    return build_signal_posterior(info, signal, domain, samples)
