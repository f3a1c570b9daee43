"""The entry points `align` and `symmetry_center`."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax

from credibly._core import (
    Floats,
    InputError,
    check_aligned,
    check_number,
    check_type,
    limit_blas_threads,
)
from credibly.models.shift.data import MIN_SAMPLE_COUNT, CommonSignal, ShiftData
from credibly.models.shift.report import describe_fit, describe_sign, list_warnings
from credibly.posterior import FitInfo, FitReport, ShiftPosterior
from credibly.priors.series import SpectralPrior
lazy from credibly.models.shift.overlap import compute_overlap_likelihoods
lazy from credibly.models.shift.periodic import ChannelSpectra, DelayLikelihood, compute_dft
lazy from credibly.models.shift.sandwich import apply_sandwich_correction
lazy from credibly.models.shift.simulation import ShiftSimulator

ASYMMETRY_PRIOR_ODDS = 0.005  # The prior odds of no common signal in `align` are 1.
# Those of a negative gain are so low that a tie, as for a sinusoid, leaves the gain positive.
NEGATIVE_LOG_ODDS, MIN_SIGN_PROBABILITY = math.log(0.02), 0.025


@limit_blas_threads()
def align(
    y: ArrayLike,
    z: ArrayLike,
    *,
    prior: SpectralPrior | None = None,
    noise: float | Sequence[float] | None = None,
    periodic: bool = False,
    max_shift: float | None = None,
) -> ShiftPosterior:
    """Compute the posterior of the delay θ, where y(t) = f(t) and z(t) = f(t − θ), with noise.

    Parameters
    ----------
    y, z
        Time series that are evenly sampled at one rate, from t = 0. They may differ in offset, in
        gain and its sign, in noise level and, unless `periodic`, in length.
    prior
        A `Series`, `HeatKernel` or `CustomSeries` for f on one period; the gain is then 1. By
        default the spectrum of f is estimated, and the series may be partly or fully incoherent.
    noise
        The noise standard deviation, or one for each series. Estimated if `None`.
    periodic
        Whether each series is exactly one period, so that the shift is circular.
    max_shift
        The prior of θ is uniform within this many samples of zero. The default allows every
        delay at which half of the shorter series overlaps the other.

    Returns
    -------
    ShiftPosterior
        The posterior of θ, in samples.

    Examples
    --------
    >>> t, noise = np.arange(400), np.random.default_rng(0).normal(0, 0.02, (2, 400))
    >>> y, z = np.exp(-((t - [[180], [192.5]]) ** 2) / 200) + noise
    >>> low, high = align(y, z).interval()
    >>> bool(low < 12.5 < high < low + 1)
    True
    """
    check_type(prior, "prior", SpectralPrior | None, "cr.priors.Series(2)")
    if periodic or np.size(y) == np.size(z):
        check_aligned("z", z, "y", y)
    data = ShiftData.from_inputs(prior, periodic=periodic, y=y, z=z)
    noise_sds = _check_noise(noise, data)
    bounds = _find_delay_bounds(max_shift, *map(len, data.raw), periodic=periodic)
    if periodic:
        likelihoods = {}
        for sign in (1,) if prior else (1, -1):
            series = np.array([data.filled[0], sign * data.filled[1]])
            spectra = ChannelSpectra(compute_dft(series), series.shape[1], noise_sds)
            likelihoods[sign] = _compute_periodic_likelihood(spectra, series, prior, bounds)
    else:
        margin = MIN_SAMPLE_COUNT / 2
        searched = (
            max(bounds[0], margin - len(data.raw[0])),
            min(bounds[1], len(data.raw[1]) - margin),
        )
        likelihoods = compute_overlap_likelihoods(data.filled, noise_sds, searched, prior)
    refit = partial(align, prior=prior, noise=noise, periodic=periodic, max_shift=max_shift)
    return _build_posterior(data, likelihoods, prior, bounds, refit, periodic=periodic)


@limit_blas_threads()
def symmetry_center(
    y: ArrayLike,
    *,
    prior: SpectralPrior | None = None,
    noise: float | None = None,
    max_shift: float | None = None,
) -> ShiftPosterior:
    """Compute the posterior of θ in the translation model y(t) = f(t − θ) + noise, with f even.

    Parameters
    ----------
    y
        One period, evenly sampled, of shape (n,).
    prior
        A `Series`, `HeatKernel` or `CustomSeries` for the cosine coefficients of f. Under
        `Series(α, 1)`, coefficient k has the standard deviation k^(−½−α). By default the spectrum
        is estimated, and y may be partly or fully asymmetric.
    noise
        The noise standard deviation. Estimated if `None`.
    max_shift
        The prior of θ is uniform within this many samples of n / 2. The default is n / 4.

    Returns
    -------
    ShiftPosterior
        The posterior of θ, as a fractional sample index.

    Examples
    --------
    >>> t = np.arange(400)
    >>> y = np.exp(-((t - 230.4) ** 2) / 200) + np.random.default_rng(0).normal(0, 0.01, 400)
    >>> round(symmetry_center(y).mean())
    230
    """
    check_type(prior, "prior", SpectralPrior | None, "cr.priors.Series(2)")
    data = ShiftData.from_inputs(prior, periodic=True, y=y)
    n = len(data.raw[0])
    max_offset = _check_max_shift(max_shift, default=n / 4, limit=n / 4)
    # The series is its own time reversal, delayed by 2θ.
    dft = compute_dft(data.filled[0])
    likelihood = _compute_periodic_likelihood(
        ChannelSpectra(np.array([dft.conj(), dft]), n, _check_noise(noise, data), is_mirrored=True),
        np.array([np.roll(data.filled[0][::-1], 1), data.filled[0]]),
        prior,
        (n - 2 * max_offset, n + 2 * max_offset),
    )
    likelihood = likelihood._replace(density=likelihood.density.rescale(0.5))
    bounds = n / 2 - max_offset, n / 2 + max_offset
    refit = partial(symmetry_center, prior=prior, noise=noise, max_shift=max_shift)
    return _build_posterior(data, {1: likelihood}, prior, bounds, refit, periodic=True)


def _compute_periodic_likelihood(
    spectra: ChannelSpectra,
    series: Floats,
    prior: SpectralPrior | None,
    bounds: tuple[float, float],
) -> DelayLikelihood:
    """Return the delay's likelihood. It is exact under a specified prior, so is not corrected."""
    likelihood = spectra.compute_likelihood(prior, *bounds)
    return (
        likelihood
        if prior
        else apply_sandwich_correction(likelihood, series, bounds, periodic=True)
    )


def _check_noise(noise: float | Sequence[float] | None, data: ShiftData) -> list[float] | None:
    """Return the noise sds of the two channels in `data.unit`, or `None` to estimate them."""
    if noise is None:
        return None
    sds = [check_number(sd, "noise") / data.unit for sd in np.ravel(noise).tolist()]
    if len(sds) not in (1, len(data.raw)):
        raise InputError(f"noise has {len(sds):,} values. Pass one, or one for each series.")
    return [sds[0], sds[-1]]


def _find_delay_bounds(
    max_shift: float | None, first_count: int, second_count: int, *, periodic: bool
) -> tuple[float, float]:
    """A fraction of the shorter series must overlap: a half, or a tenth with `max_shift`."""
    overlap = min(first_count, second_count) * (0.5 if periodic or max_shift is None else 0.1)
    low, high = overlap - first_count, second_count - overlap
    limit = max(-low, high)
    max_delay = _check_max_shift(max_shift, default=limit, limit=limit)
    return max(low, -max_delay), min(high, max_delay)


def _check_max_shift(max_shift: float | None, default: float, limit: float) -> float:
    value = default if max_shift is None else check_number(max_shift, "max_shift")
    if value > limit:
        raise InputError(
            f"max_shift must be at most {limit:g} for this series length, but it is {value:g}. "
            "Reduce max_shift."
        )
    return value


def _build_posterior(
    data: ShiftData,
    likelihoods: Mapping[int, DelayLikelihood],
    prior: SpectralPrior | None,
    bounds: tuple[float, float],
    refit: Callable[..., ShiftPosterior],
    *,
    periodic: bool,
) -> ShiftPosterior:
    """Return the posterior under a uniform prior on `bounds`.

    The default prior also gives mass to the null model: no common signal, or no symmetry.
    """
    densities = {
        sign: likelihood.density.restrict(*bounds).translate(
            0, 0 if sign > 0 else NEGATIVE_LOG_ODDS
        )
        for sign, likelihood in likelihoods.items()
    }
    log_masses = np.array([density.log_total_mass for density in densities.values()])
    probabilities = dict(zip(densities, softmax(log_masses).tolist(), strict=True))
    sign = max(probabilities, key=probabilities.__getitem__)
    if probabilities[sign] > 1 - MIN_SIGN_PROBABILITY:
        probabilities = {sign: 1.0}
    likelihood, density, spectra = likelihoods[sign], densities[sign], likelihoods[sign].spectra
    signal = CommonSignal(
        data.raw,
        noise_sds=data.unit * np.sqrt(spectra.noise_variances),
        gain=1.0 if prior or spectra.is_mirrored else sign * spectra.gain,
        periodic=periodic,
    )
    null_log_odds = (
        math.log(ASYMMETRY_PRIOR_ODDS if spectra.is_mirrored else 1)
        + math.log(np.ptp(bounds))
        - np.logaddexp.reduce(log_masses)
    )
    null_probability = 0.0 if prior else float(expit(null_log_odds))
    name = "centre" if spectra.is_mirrored else "delay"
    counts = list(dict.fromkeys(map(len, data.raw)))
    report = FitReport(
        f"{name.capitalize()}: {' and '.join(f'{count:,}' for count in counts)} samples",
        describe_fit(signal, likelihood, prior, null_probability),
        list_warnings(min(counts), density.mode(), bounds, null_probability, spectra.is_mirrored)
        + (describe_sign(probabilities[sign]) if null_probability < 0.5 else []),
    )
    tables = [densities[sign].tabulate_cdf(*bounds) for sign in probabilities]
    knots, cdf_values = tables[0]
    if len(tables) > 1:
        knots = np.union1d(knots, tables[1][0])
        cdf_values = np.dot(list(probabilities.values()), [np.interp(knots, *t) for t in tables])
    uniform_cdf = (knots - bounds[0]) / np.ptp(bounds)
    return ShiftPosterior(
        info=FitInfo(
            report,
            simulator=ShiftSimulator(
                [data.unit * row for row in data.filled], signal, likelihood, refit
            ),
        ),
        name=name,
        knots=knots,
        cdf_values=(1 - null_probability) * cdf_values + null_probability * uniform_cdf,
        mode_location=density.mode(),
        unrelated=null_probability,
        fit_curve=signal.fit_curve,
    )
