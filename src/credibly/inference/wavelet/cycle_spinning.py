"""The default denoiser: wavelet posteriors averaged over circular shifts and wavelet families.

1. In each family, every level has a spike and a mixture of normal slabs, with weights that maximize
   the marginal likelihood. The posterior mean, averaged over shifts, is the initial estimate.
2. The families are weighted at each sample by Stein's unbiased estimate of their local risk (SURE).
3. Their weighted mean is a pilot estimate. Each coefficient then has a normal prior whose variance
   is half the square of the pilot's coefficient: half, because the pilot contains the same noise.

The module's functions work in units of the noise sd. Correlated noise has another variance at each
level, and its coefficients are taken as independent (Johnstone and Silverman, 1997).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax
lazy from scipy.ndimage import uniform_filter1d

from credibly._core import Floats
from credibly._numerics import normal
from credibly.inference.wavelet.series import compute_normal_quantiles, interpolate_samples
from credibly.inference.wavelet.spectrum import NoiseSpectrum
from credibly.inference.wavelet.undecimated import UndecimatedTransform
lazy from credibly.inference.wavelet.kernels import bin_magnitudes, interpolate_table

# Keyed by vanishing moments. The families suit jumps, kinks and smooth segments, respectively.
WAVELET_FAMILIES = {1: "Haar", 2: "2 moments", 6: "6 moments"}
MAX_DEPTH = 12
SHIFTED_SAMPLE_BUDGET, MAX_SHIFT_COUNT = 2**13, 8  # In each draw of each family.
SLAB_VARIANCES = np.array([0, 2**4, 2**7, 2**10, 2**14.0])
KNOTS_PER_UNIT = 8
KNOTS = np.arange(48 * KNOTS_PER_UNIT + 1) / KNOTS_PER_UNIT  # Larger details are not shrunk.
RISK_BLOCK_SIZE = 16  # The number of samples per risk estimate.
# The width, in blocks, of each smoothing window, and its temperature in the exponential weights.
RISK_WINDOWS = ((4, 4.0), (64, 8.0))


class WaveletFit(NamedTuple):
    """The posterior in one wavelet family, on the padded signal."""

    transform: UndecimatedTransform
    noise_variances: Floats  # Of each level: (depth + 1,)
    estimate: Floats  # (padded_length,)
    variances: Sequence[Floats]  # Of the detail coefficients: (depth, padded_length)


def fit_wavelet_families(
    values: Floats, spectrum: NoiseSpectrum
) -> tuple[list[WaveletFit], Floats]:
    """Return the fit of each family, and the weights, with shape (family_count, padded_length).

    The padded signal is periodic, and starts with `values`.
    """
    n = len(values)
    depth = min(max(n.bit_length() - 3, 3), MAX_DEPTH)
    # Reflect both ends over the support of the longest filter.
    padding = min(2 * max(WAVELET_FAMILIES) << depth, n // 2)
    padded = np.concatenate([values, values[: n - padding - 1 : -1], values[padding - 1 :: -1]])
    fits, risks = zip(
        *(
            _fit_slab_mixture(UndecimatedTransform(moments, depth), padded, n, spectrum)
            for moments in WAVELET_FAMILIES
        ),
        strict=True,
    )
    weights = _compute_family_weights(np.array(risks) / fits[0].noise_variances.max(), len(padded))
    pilot = sum(weight * fit.estimate for weight, fit in zip(weights, fits, strict=True))
    return [_refit_from_pilot(fit, padded, np.asarray(pilot)) for fit in fits], weights


def _fit_slab_mixture(
    transform: UndecimatedTransform, padded: Floats, sample_count: int, spectrum: NoiseSpectrum
) -> tuple[WaveletFit, Floats]:
    """Return the initial fit, and its SURE in each block of `RISK_BLOCK_SIZE` samples."""
    levels = list(transform.decompose(padded))
    counts = np.zeros((transform.depth, len(KNOTS)))
    noise_variances = spectrum.compute_level_variances(transform)
    resolutions = KNOTS_PER_UNIT / np.sqrt(noise_variances)
    for details, resolution, level_counts in zip(levels, resolutions, counts, strict=False):
        bin_magnitudes(details[:sample_count], resolution, level_counts)
    tables = _tabulate_posterior(counts * transform.sampling_rates[:-1, None])
    variances = []
    buffer = np.empty(len(padded))
    block_starts = np.arange(0, len(padded), RISK_BLOCK_SIZE)
    divergence = np.zeros(len(block_starts))
    for level, (gain_table, variance_table) in enumerate(zip(*tables, strict=True)):
        details, resolution = levels[level], resolutions[level]
        # By Tweedie's formula, the posterior variance is the derivative of the posterior mean.
        interpolate_table(details, resolution, noise_variances[level] * variance_table, buffer)
        divergence += transform.sampling_rates[level] * np.add.reduceat(buffer, block_starts)
        variances.append(buffer.astype(np.float32))
        interpolate_table(details, resolution, gain_table, buffer)
        details *= buffer
    estimate = transform.reconstruct(levels)
    risk = np.add.reduceat((estimate - padded) ** 2, block_starts) + 2 * divergence
    return WaveletFit(transform, noise_variances, estimate, variances), risk  # type: ignore[arg-type]


def _tabulate_posterior(counts: Floats) -> tuple[Floats, Floats]:
    """Return the gain (posterior mean / detail) and the posterior variance at each knot.

    `counts` and both results have shape (depth, knot_count).
    """
    marginal_sds = np.sqrt(1 + SLAB_VARIANCES)[:, None]
    densities = softmax(normal.log_pdf(KNOTS / marginal_sds) - np.log(marginal_sds), axis=0)
    weights = np.ones((len(counts), len(SLAB_VARIANCES)))
    # The components are well separated, so EM converges in few iterations.
    pseudo_counts = np.where(SLAB_VARIANCES == 0, 1.0, 0.01)
    for _ in range(25):
        weights = weights * ((counts / (weights @ densities)) @ densities.T) + pseudo_counts
    shrinkage = SLAB_VARIANCES / (1 + SLAB_VARIANCES)
    gains, second_moments = (
        (weights * shrinkage**power) @ densities / (weights @ densities) for power in (1, 2)
    )
    variances = gains + (second_moments - gains**2) * KNOTS**2
    gains[:, -2:] = variances[:, -2:] = 1.0
    return gains, variances


def _compute_family_weights(risks: Floats, padded_length: int) -> Floats:
    """Return exponential weights (Leung and Barron, 2006) of the risk in `RISK_WINDOWS`.

    `risks` has shape (family_count, block_count), and the result (family_count, padded_length).
    """
    scores = np.zeros_like(risks)
    for width, temperature in RISK_WINDOWS:
        width = min(width, risks.shape[1] // 2)
        smoothed = uniform_filter1d(risks, width | 1, mode="wrap")
        scores -= width / temperature * uniform_filter1d(smoothed, width | 1, mode="wrap")
    block_centers = RISK_BLOCK_SIZE * np.arange(risks.shape[1]) + (RISK_BLOCK_SIZE - 1) / 2
    return np.array(
        [np.interp(np.arange(padded_length), block_centers, row) for row in softmax(scores, axis=0)]
    )


def _refit_from_pilot(fit: WaveletFit, padded: Floats, pilot: Floats) -> WaveletFit:
    """Return the empirical Wiener estimate from `pilot`. Updates `fit.variances` in place."""
    levels = list(fit.transform.decompose(padded))
    for details, variances, gains, noise_variance in zip(
        levels, fit.variances, fit.transform.decompose(pilot), fit.noise_variances, strict=False
    ):
        gains *= gains
        gains /= gains + 2 * noise_variance
        details *= gains
        gains *= noise_variance
        # The pilot has its own error, so keep the initial fit's variance where it is larger.
        np.maximum(variances, gains, out=variances, casting="same_kind")
    return fit._replace(estimate=fit.transform.reconstruct(levels))


@dataclass(frozen=True, eq=False)
class CycleSpinningDistribution:
    """A Gaussian process whose mean is the average over shifts and families.

    Its covariance is the average of the shifts' covariances, plus the between-family covariance.
    `values` and `noise_sd` are in the data's units, and `fits` in units of `noise_sd`.
    """

    values: Floats  # (sample_count,)
    noise_sd: float
    fits: list[WaveletFit]
    weights: Floats  # (family_count, padded_length)
    is_undersmoothed: bool = False

    def describe_prior(self) -> str:
        """Return a description of the prior, with the mean weight of each family."""
        mean_weights = self.weights[:, : len(self.values)].mean(axis=1)
        families = ", ".join(
            f"{name} {weight:.0%}"
            for name, weight in zip(WAVELET_FAMILIES.values(), mean_weights, strict=True)
        )
        return f"sparse wavelets, averaged over shifts and families ({families})"

    def mean(self, coordinates: Floats) -> Floats:
        return interpolate_samples(self._means, coordinates)

    def moments(self, coordinates: Floats) -> Floats:
        return np.array([self.mean(coordinates), interpolate_samples(self._sds, coordinates)])

    def quantiles(
        self, coordinates: Floats, q: Sequence[float], noise: Floats | None = None
    ) -> Floats:
        return compute_normal_quantiles(self.moments(coordinates), q, noise)

    def sample(self, coordinates: Floats, draw_count: int, rng: np.random.Generator) -> Floats:
        nearest = np.rint(coordinates * (len(self.values) - 1)).astype(np.intp)
        paths, count = np.zeros((draw_count, len(coordinates))), len(self.values)
        # The variance depends on the shift, so a sum over several is closer to normal.
        shift_count = min(SHIFTED_SAMPLE_BUDGET // count + 1, MAX_SHIFT_COUNT)
        for fit, weight in zip(self.fits, self.weights, strict=True):
            deviation, sqrt_weight = (
                (fit.estimate - self._padded_mean)[nearest],
                np.sqrt(weight[nearest]),
            )
            approximations = np.full(len(weight), fit.noise_variances[-1])
            sds = np.sqrt([*fit.variances, approximations], dtype=np.float32)
            sds /= math.sqrt(shift_count)
            for rows in np.array_split(
                paths, min(draw_count, draw_count * shift_count * count // 2**17 + 1)
            ):
                errors = fit.transform.sample_errors(sds, count, shift_count * len(rows), rng)
                errors = errors.reshape(len(rows), -1, count).sum(axis=1).take(nearest, axis=1)
                errors += np.outer(rng.standard_normal(len(rows)), deviation)
                errors *= sqrt_weight
                rows += errors
        # Between samples, the error of the nearest sample is rescaled to the interpolated sd.
        mean, sd = self.moments(coordinates)
        paths *= self.noise_sd * sd / self._sds[nearest]
        paths += mean
        return paths

    def compute_critical_value(
        self, grid: Floats, moments: Floats, level: float, rng: np.random.Generator
    ) -> float:
        """Return Šidák's multiplier, which is valid under any correlation between samples."""
        return float(-ndtri(-math.expm1(math.log(level) / len(self.values)) / 2))

    def undersmooth(self) -> CycleSpinningDistribution:
        return replace(self, is_undersmoothed=True)

    def _average_families(self, query: Callable[[WaveletFit], Floats]) -> Floats:
        """Return the weighted mean of `query` over the families, with shape (padded_length,)."""
        return np.asarray(
            sum(weight * query(fit) for weight, fit in zip(self.weights, self.fits, strict=True))
        )

    @cached_property
    def _padded_mean(self) -> Floats:
        """The weighted mean of the families' estimates, in units of `noise_sd`."""
        return self._average_families(lambda fit: fit.estimate)

    @cached_property
    def _means(self) -> Floats:
        means = self.noise_sd * self._padded_mean[: len(self.values)]
        if self.is_undersmoothed:
            # A feature that was shrunk to zero remains only in the residuals, so add them back,
            # soft-thresholded at `noise_sd`.
            residuals = self.values - means
            means = means + residuals - np.clip(residuals, -self.noise_sd, self.noise_sd)
        return means

    @cached_property
    def _sds(self) -> Floats:
        between_family = self._average_families(lambda fit: (fit.estimate - self._padded_mean) ** 2)
        if self.is_undersmoothed:
            variance = np.minimum(
                self._compute_band_variance() + between_family, 1 - self._finest_fraction / 3
            )
        else:
            variance = between_family + self._average_families(
                lambda fit: (
                    fit.transform.propagate_variances(fit.variances)
                    + fit.transform.sampling_rates[-1] * fit.noise_variances[-1]
                )
            )
        return np.asarray(self.noise_sd * np.sqrt(variance[: len(self.values)]))

    @property
    def _finest_fraction(self) -> float:
        """The fraction of the noise variance that is in the two finest levels."""
        return float(self.fits[-1].noise_variances[:2] @ [1 / 2, 1 / 4])

    def _compute_band_variance(self) -> Floats:
        """Return the variance for a band, which must allow for signal that shrinkage removed.

        All but the two finest levels count as unshrunk. Their noise variance is reduced by a
        quarter, because Šidák's bound is conservative for such correlated levels. The two finest
        count fully where the fit retains them, and partly where it retains the third, since a
        singularity spans levels. Residual variance above the noise variance is added too.
        """
        finest_levels = self._average_families(
            lambda fit: fit.transform.propagate_variances(fit.variances[:2])
        )
        third_level = self._average_families(lambda fit: fit.variances[2])
        third_level *= (
            np.min(self.fits[0].noise_variances[[0, 2]]) / self.fits[0].noise_variances[2]
        )
        variance: Floats = 3 / 4 * (1 - self._finest_fraction) + np.maximum(
            finest_levels, third_level / 4
        )
        residuals = self.values / self.noise_sd - self._padded_mean[: len(self.values)]
        variance[: len(residuals)] += np.maximum(uniform_filter1d(residuals**2, 15) - 1, 0) / 4
        return variance
