"""A time-domain correction of the delay, for data that violate the spectral model.

That model assumes stationary normal noise, and treats truncation at the endpoints as signal. Here
the delay solves Σ slope · residual = 0 instead, with the sandwich variance (White, 1980). At the
true delay that sum is about normal even for small counts, whereas its root is not. So the
distribution of the delay inverts the test of the sum (Anderson and Rubin, 1949).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, rfft, rfftfreq
from scipy.special import ndtr, softmax, stdtrit

from credibly._core import Floats
from credibly._numerics.units import TINY
from credibly.inference.trigonometric import PiecewiseConstantDensity
from credibly.models.shift.periodic import Complexes, DelayLikelihood

EDGE_SAMPLE_COUNT = 3  # Excluded at each endpoint, where interpolation is inaccurate.
MAX_SD_RATIO = 1.4  # Sandwich sd over posterior sd. Homoscedastic noise rarely exceeds it.
MAX_LINEAR_PHASE = 0.03  # The sd times the signal's RMS frequency, up to which the sum is linear.
MIN_DOF = 4.0
TESTED_OFFSETS = np.geomspace(0.5, 12, 12)  # From the root, in sds.
Z_SCORES = np.linspace(-7, 7, 1401)


class DelayScore(NamedTuple):
    """The estimating equation at one delay, with the series from which it is computed."""

    total: float
    variance: float
    dof: float  # Of `variance` (Satterthwaite, 1946).
    information: float  # The derivative of `total`.
    residuals: Floats
    first_filtered: Floats
    second: Floats

    @property
    def sd(self) -> float:
        """The standard error of the root."""
        return math.sqrt(self.variance) / self.information

    @property
    def autocorrelation(self) -> float:
        """That of the residuals, at lag 1."""
        residuals = self.residuals
        correlation = residuals[1:] @ residuals[:-1] / (residuals @ residuals + 1e-300)
        return float(np.clip(correlation, 0, 0.99))

    @property
    def is_spurious(self) -> bool:
        """Whether the match depends on a few spikes, while other spikes do not match."""
        squares, products = self.residuals**2, self.first_filtered * self.second
        is_unmatched = np.convolve(products > products.max() / 50, np.ones(3), "same") == 0
        return bool(
            np.mean(squares**2) > 6 * squares.mean() ** 2
            and squares[is_unmatched].sum() > self.second @ self.second / 5
            and products.sum() < 3 * math.sqrt(products @ products)
        )


@dataclass(frozen=True, eq=False)
class DelayEquation:
    """`series` has shape (2, n). A slope is the derivative of a series after a Wiener filter."""

    likelihood: DelayLikelihood
    series: Floats
    periodic: bool

    def evaluate(self, delay: float) -> DelayScore | None:
        """Return `None` if the series hardly overlap at `delay`."""
        spectra, n = self.likelihood.spectra, self.series.shape[1]
        overlap = slice(
            0 if self.periodic else max(math.ceil(delay), 0) + EDGE_SAMPLE_COUNT,
            n if self.periodic else max(n + min(math.floor(delay), 0) - EDGE_SAMPLE_COUNT, 0),
        )
        if overlap.stop - overlap.start < 8:
            return None
        delayed = self._dfts[0] * np.exp(-1j * self._frequencies * delay)
        first_rows = (*self._differentiate(delayed), *self._differentiate(delayed * self._gains))
        first, derivative, first_filtered, first_slope, second, second_filtered, second_slope = (
            row[overlap] - row[overlap].mean()
            for row in (*first_rows, self.series[1], *self._second_rows)
        )
        variances = spectra.noise_variances
        first_weight = variances[1] / (variances[1] + spectra.gain**2 * variances[0])
        # The pooled series is independent of the residuals, so it is a valid instrument.
        pooled = first_weight * spectra.gain * first_filtered + (1 - first_weight) * second_filtered
        gain = float(pooled @ second / (pooled @ first + 1e-300))
        residuals = second - gain * first
        scores = (first_weight * gain * first_slope + (1 - first_weight) * second_slope) * residuals
        squares = (scores / (np.abs(scores).max() + TINY)) ** 2 + 1e-100
        dof = max(3 * float(squares.sum() ** 2 / (squares @ squares)), MIN_DOF)
        # Fitting the delay removes one degree of freedom from the residuals.
        variance = (1 + spectra.is_mirrored) * float(scores @ scores) * dof / (dof - 1) + TINY
        information = gain * float(second_slope @ derivative)
        return DelayScore(
            scores.sum(), variance, dof, information, residuals, first_filtered, second
        )

    def solve(self, delay: float) -> tuple[float, DelayScore] | None:
        """Find a root by Newton's method from `delay`. Return `None` on failure."""
        for _ in range(10):
            if not ((score := self.evaluate(delay)) and score.information > 0):
                return None
            step = -score.total / score.information
            delay += float(np.clip(step, -2 - score.sd, 2 + score.sd))
            if abs(step) < score.sd / 2 + 1e-5:
                return delay, score
        return None

    def invert_test(self, root: float, score: DelayScore) -> Floats:
        """Return the offsets from `root`, in sds, at which the test has each of `Z_SCORES`."""
        quantiles = -np.sign(Z_SCORES) * stdtrit(score.dof, ndtr(-np.abs(Z_SCORES)))
        rms_frequency = math.sqrt(np.average(self._frequencies**2, weights=self._gains))
        if score.sd * rms_frequency < MAX_LINEAR_PHASE:
            return np.asarray(quantiles)
        sides = []
        for sign in (-1, 1):
            trials = (self.evaluate(root + sign * score.sd * offset) for offset in TESTED_OFFSETS)
            pairs = [(trial.total, trial.variance) if trial else (0, 0) for trial in trials]
            totals, variances = np.transpose(pairs)
            # The root overfits the residuals. Far from it they contain signal, which is bounded.
            z = sign * totals / np.sqrt(np.clip(variances, score.variance, 2 * score.variance))
            # Past its maximum the sum falls, because the signals no longer overlap. Before that,
            # the farthest delay that the test accepts counts.
            z = np.minimum.accumulate(z[z.argmax() :: -1])[::-1]
            z = np.maximum(z, TESTED_OFFSETS[: len(z)] / 20)
            magnitudes = np.maximum(sign * quantiles, 0)
            offsets = np.interp(magnitudes, [0, *z], [0, *TESTED_OFFSETS[: len(z)]])
            sides.append(sign * offsets * np.maximum(magnitudes / z[-1], 1))
        return np.asarray(sides[0] + sides[1])

    @cached_property
    def _dfts(self) -> Complexes:
        series = self.series
        return np.asarray(rfft(series if self.periodic else np.hstack([series, series[:, ::-1]])))

    @cached_property
    def _frequencies(self) -> Floats:
        return np.asarray(math.tau * rfftfreq(self.series.shape[1] * (1 if self.periodic else 2)))

    @cached_property
    def _gains(self) -> Floats:
        spectra = self.likelihood.spectra
        common_snr = np.sqrt(np.prod(spectra.snr, axis=0)) + self.likelihood.noise_coherence
        return np.interp(
            self._frequencies,
            math.tau * np.arange(1, len(common_snr) + 1) / spectra.period,
            common_snr / (common_snr + np.sqrt(np.prod(1 + spectra.snr, axis=0))) + 1e-300,
        )

    @cached_property
    def _second_rows(self) -> Floats:
        return self._differentiate(self._dfts[1] * self._gains)

    def _differentiate(self, dft: Complexes) -> Floats:
        """Return the series of `dft`, and its derivative."""
        n = self.series.shape[1]
        rows = irfft([dft, 1j * self._frequencies * dft], n if self.periodic else 2 * n)
        return np.asarray(rows[:, :n])


def apply_sandwich_correction(
    likelihood: DelayLikelihood, series: Floats, bounds: tuple[float, float], *, periodic: bool
) -> DelayLikelihood:
    """Return `likelihood`, corrected if its single peak is biased, too narrow or spurious.

    `series` has shape (2, n). An estimate outside `bounds` is ignored.
    """
    density, equation = likelihood.density, DelayEquation(likelihood, series, periodic)
    probabilities = softmax(density.log_masses)
    midpoints = density.left_edges + density.widths / 2
    mean = float(probabilities @ midpoints)
    sd = math.sqrt(probabilities @ ((midpoints - mean) ** 2 + density.widths**2 / 12))
    if sd > likelihood.spectra.period / 20:
        return likelihood
    solution = equation.solve(mean) or equation.solve(density.mode())
    if not (solution and bounds[0] < solution[0] < bounds[1]):
        return likelihood
    root, score = solution
    if score.is_spurious:
        return likelihood._replace(density=density.translate(0, -density.log_total_mass))
    # Autocorrelated residuals carry less information than independent ones.
    error = score.sd * math.sqrt((1 + score.autocorrelation) / (1 - score.autocorrelation))
    is_heteroscedastic = score.sd > MAX_SD_RATIO * sd and score.autocorrelation < 0.4
    if not is_heteroscedastic and (periodic or abs(root - mean) < max(error, sd)):
        return likelihood
    offsets = equation.invert_test(root, score) if is_heteroscedastic else Z_SCORES
    edges = root + max(error, sd, 1e-9) * (offsets + 1e-3 * Z_SCORES)
    log_masses = (
        np.log(softmax(-((Z_SCORES[1:] + Z_SCORES[:-1]) ** 2) / 8)) + density.log_total_mass
    )
    corrected = PiecewiseConstantDensity(edges[:-1], np.diff(edges), log_masses)
    return likelihood._replace(density=corrected, is_corrected=True)
