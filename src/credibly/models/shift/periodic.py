"""The likelihood of the delay between two periodic series, with their signal integrated out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import ifft, irfft, next_fast_len, rfft

from credibly._core import Floats
from credibly._numerics.roots import minimize_on_interval
from credibly.inference.trigonometric import PiecewiseConstantDensity, tabulate_density
from credibly.models.shift.spectra import estimate_noise_variance, estimate_snr
from credibly.priors.base import BasisOptions
from credibly.priors.series import SpectralPrior
from credibly.spaces import Circle

Complexes = NDArray[np.complex128]
# Candidate correlations between the channels' signals, and between their white components.
SIGNAL_COHERENCES = np.array([1, *(1 - np.geomspace(1e-7, 0.5, 14)), 0.3, 0.15, 0.05, 0])
NOISE_COHERENCES = np.array([0, *np.geomspace(0.002, 0.5, 14), *(1 - np.geomspace(0.3, 1e-7, 12))])
# In log evidence, for any candidate other than the first.
SIGNAL_COHERENCE_PENALTY, NOISE_COHERENCE_PENALTY = 3.0, 7.0
MAX_DESIGN_EFFECT = 30.0


def compute_dft(series: Floats) -> Complexes:
    """Return the orthonormal DFT along the last axis, without the zero and Nyquist frequencies."""
    return np.asarray(rfft(series, norm="ortho")[..., 1 : (series.shape[-1] + 1) // 2])


@dataclass(frozen=True, eq=False)
class ChannelSpectra:
    """The Fourier coefficients of two channels, and estimates of their signal and noise power."""

    coefficients: Complexes  # (2, frequency_count), from `compute_dft`.
    period: int
    specified_noise_sds: Sequence[float] | None
    is_mirrored: bool = False  # The first channel is the second reversed, so it adds no data.

    @cached_property
    def noise_variances(self) -> Floats:
        """The noise variance of each channel, of shape (2,)."""
        if self.specified_noise_sds:
            return np.square(self.specified_noise_sds)
        return np.array(
            [
                estimate_noise_variance(powers, self.design_effect)
                for powers in np.abs(self.coefficients) ** 2
            ]
        )

    @cached_property
    def design_effect(self) -> float:
        """The number of frequencies per independent one. Burst noise correlates adjacent ones."""
        upper_band = self.coefficients[:, self.coefficients.shape[1] // 2 :][:, : 2**16]
        envelope = np.abs(ifft(upper_band)) ** 2
        ratio = (
            float(np.mean((envelope / (envelope.mean(axis=1, keepdims=True) + 1e-300)) ** 2)) / 2
        )
        return min(ratio, MAX_DESIGN_EFFECT) if ratio > 1.5 else 1.0

    @cached_property
    def snr(self) -> Floats:
        """The signal power over the noise variance, of shape (2, frequency_count)."""
        return estimate_snr(
            np.abs(self.coefficients) ** 2 / self.noise_variances[:, None],
            self._likelihood_weight / self.design_effect,
        )

    @property
    def gain(self) -> float:
        """The second channel's amplitude over the first's: of the signal, or else of the noise."""
        first_power, second_power = self.snr.sum(axis=1) * self.noise_variances
        return (
            math.sqrt(second_power / first_power)
            if self.snr.sum(axis=1).prod() > 1e-4
            else math.sqrt(self.noise_variances[1] / self.noise_variances[0])
        )

    @property
    def _likelihood_weight(self) -> float:
        """The factor on the log likelihood that avoids counting mirrored data twice."""
        return 0.5 if self.is_mirrored else 1.0

    def compute_likelihood(
        self, prior: SpectralPrior | None, low: float, high: float
    ) -> DelayLikelihood:
        """Return the marginal likelihood of the delays from `low` to `high`."""
        if prior is None:
            return self._compute_default_likelihood(low, high)
        return DelayLikelihood(
            self, tabulate_density(self._expand_log_likelihood(prior), self.period, low, high)
        )

    def _compute_default_likelihood(self, low: float, high: float) -> DelayLikelihood:
        """Return the likelihood with the spectrum and both coherences estimated from the data."""
        whitened = self.coefficients / np.sqrt(self.noise_variances[:, None] * (1 + self.snr))
        powers, cross_spectrum = (
            np.sum(np.abs(whitened) ** 2, axis=0),
            whitened[1] * whitened[0].conj(),
        )
        noise_fractions = 1 / np.sqrt(np.prod(1 + self.snr, axis=0))
        signal_fractions = np.sqrt(np.prod(self.snr, axis=0)) * noise_fractions
        fractions = np.array([signal_fractions, noise_fractions])
        # The search pools the frequencies whose signal-to-noise ratios are similar.
        groups = np.unique(
            np.round(np.log((signal_fractions + 1e-3) / noise_fractions) * 8), return_inverse=True
        )[1]
        group_sizes = np.bincount(groups)
        coherences = np.array(
            list(product(SIGNAL_COHERENCES, [0] if self.specified_noise_sds else NOISE_COHERENCES))
        )
        penalties = (coherences != [1, 0]) @ np.array(
            [SIGNAL_COHERENCE_PENALTY, NOISE_COHERENCE_PENALTY * self.design_effect]
        )
        group_intercepts, group_slopes = _compute_log_ratio_terms(
            coherences @ (np.array([np.bincount(groups, row) for row in fractions]) / group_sizes),
            group_sizes,
            np.bincount(groups, powers),
        )

        def select_coherences(delay: float) -> tuple[float, int]:
            """Return the largest penalized log likelihood at `delay`, and its candidate's index."""
            phases = np.exp(2j * math.pi / self.period * delay * np.arange(1, len(powers) + 1))
            terms = group_intercepts + group_slopes * np.bincount(
                groups, (cross_spectrum * phases).real
            )
            scores = self._likelihood_weight * terms.sum(axis=1) - penalties
            return float(scores.max()), int(scores.argmax())

        def tabulate_likelihood(index: int) -> DelayLikelihood:
            intercepts, slopes = _compute_log_ratio_terms(coherences[index] @ fractions, 1, powers)
            density = tabulate_density(
                self._likelihood_weight * slopes * cross_spectrum, self.period, low, high
            ).translate(0, self._likelihood_weight * float(intercepts.sum()) - penalties[index])
            return DelayLikelihood(self, density, *coherences[index])

        # Start from the peaks under the fully coherent model, a whitened one, and white noise.
        initial_index = max(
            select_coherences(_find_peak(weights * cross_spectrum, self.period, low, high))
            for weights in (signal_fractions / (1.0001 - signal_fractions**2), signal_fractions, 1)
        )[1]
        likelihood = tabulate_likelihood(initial_index)
        # A coherence near 1 is detectable only at a precise delay, so select again at the mode.
        final_index = select_coherences(likelihood.density.mode())[1]
        return likelihood if final_index == initial_index else tabulate_likelihood(final_index)

    def _expand_log_likelihood(self, prior: SpectralPrior) -> Complexes:
        """Return the Fourier coefficients of the delay's log likelihood, for a gain of 1."""
        precisions = 1 / self.noise_variances
        first, second = self.coefficients * precisions[:, None] * math.sqrt(2)
        if self.is_mirrored:  # The series itself is shifted by half of the delay.
            powers = np.abs(self.coefficients[1]) ** 2 * 2 - self.noise_variances[1]
            variances = self._fit_prior_variances(prior, powers, self.noise_variances[1])[0]
            return np.asarray(variances / (1 + variances * precisions[1]) / 4 * second**2)
        powers = precisions @ np.abs(self.coefficients) ** 2 / precisions.sum()
        variances = self._fit_prior_variances(prior, powers, 2 / precisions.sum())
        cosine, sine = variances / (1 + variances * precisions.sum())
        # ½ (cosine · (Re A)² + sine · (Im A)²), where A = first + second · e^(iωθ).
        coefficients = np.pad(
            ((cosine + sine) * first.conj() + (cosine - sine) * first) * second / 2, (0, len(first))
        )
        coefficients[1::2] += (cosine - sine) * second**2 / 4
        return coefficients

    def _fit_prior_variances(
        self, prior: SpectralPrior, powers: Floats, noise_variance: float
    ) -> Floats:
        """Return the prior variances of the cosine and sine terms, of shape (2, frequency_count).

        Unspecified hyperparameters are fitted to `powers`, which do not depend on the delay.
        """
        powers = np.maximum(powers, 0)

        def fit_scale(fixed_prior: SpectralPrior) -> tuple[float, Floats]:
            """Return the minimum loss over the scale, and the variances at that scale."""
            variances = (
                self.period
                * fixed_prior.get_periodic_sds(len(powers), symmetric=self.is_mirrored) ** 2
            )
            spectrum = variances[0] if self.is_mirrored else variances.mean(axis=0)

            def compute_loss(log_scale: float) -> float:
                totals = noise_variance + math.exp(2 * log_scale) * spectrum
                return float(np.sum(np.log(totals) + powers / totals))

            initial = math.log((powers.max() + noise_variance) / (spectrum.max() + 1e-300)) / 2
            log_scale = (
                math.log(prior.scale)
                if prior.scale
                else minimize_on_interval(compute_loss, initial - 6, initial + 25)
            )
            return compute_loss(log_scale), math.exp(2 * log_scale) * variances

        grid = prior.get_hyperparameter_grid(BasisOptions(min(len(powers), 2048), Circle(1)))
        return min((fit_scale(fixed_prior) for fixed_prior, _ in grid), key=lambda fit: fit[0])[1]


class DelayLikelihood(NamedTuple):
    """The marginal likelihood of the delay, with the estimates on which it is conditional."""

    spectra: ChannelSpectra
    density: PiecewiseConstantDensity  # The likelihood ratio against independent channels.
    signal_coherence: float = 1.0
    noise_coherence: float = 0.0
    is_corrected: bool = False  # Whether the sandwich correction replaced the peak by a normal one.


def _compute_log_ratio_terms(coherences: Floats, counts: Any, powers: Any) -> tuple[Floats, Floats]:
    """Return the intercepts, and the slopes in Re z ȳ, of a log likelihood ratio.

    The ratio compares correlated with independent complex normal pairs (y, z). Each entry pools
    `counts` pairs, whose |y|² + |z|² sum to `powers`.
    """
    determinants = np.maximum(1 - coherences**2, 1e-15)
    return (
        -counts * np.log(determinants) - coherences**2 * powers / determinants,
        2 * coherences / determinants,
    )


def _find_peak(coefficients: Complexes, period: int, low: float, high: float) -> float:
    """Return the approximate maximizer of a trigonometric sum between `low` and `high`.

    The sum is evaluated at two points per sample, and a parabola is fitted around the largest.
    """
    fft_size = next_fast_len(2 * period, real=True)
    indices = np.arange(
        math.floor(low / period * fft_size) - 1, math.ceil(high / period * fft_size) + 2
    )
    values = np.take(irfft(np.append(0, coefficients), fft_size), indices, mode="wrap")
    left, peak, right = values[(best := int(values[1:-1].argmax())) : best + 3]
    offset = np.clip((right - left) / 2 / (2 * peak - left - right + 1e-300), -1, 1)
    return float(np.clip((indices[best + 1] + offset) * period / fft_size, low, high))
