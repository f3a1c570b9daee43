"""The likelihood of the delay between two nonperiodic series, from their overlap.

The series are truncated to their overlap at an integer lag, and detrended so that their periodic
extensions are continuous. The remaining delay is then approximately that of periodic series.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.fft import dct, idct, irfft, next_fast_len, prev_fast_len, rfft

from credibly._core import Floats, Indices
from credibly.inference.trigonometric import PiecewiseConstantDensity
from credibly.models.shift.periodic import ChannelSpectra, DelayLikelihood, compute_dft
from credibly.models.shift.sandwich import apply_sandwich_correction
from credibly.priors.series import SpectralPrior

DECISIVE_LOG_EVIDENCE = 20.0  # Below this, the lag search tries the next filter.
MIN_RIVAL_SCORE_RATIO = 0.6  # To that of a decisive sign of the gain, for the other to be fitted.


def compute_overlap_likelihoods(
    series: Sequence[Floats],
    noise_sds: Sequence[float] | None,
    bounds: tuple[float, float],
    prior: SpectralPrior | None,
) -> dict[int, DelayLikelihood]:
    """Return the likelihood of the delay for each plausible sign of the gain."""
    n = min(lengths := [len(row) for row in series])
    lags = np.arange(math.floor(bounds[0]), math.ceil(bounds[1]) + 1)
    # The spectra need equal lengths, and the shorter series has the signal that they can share.
    rows = [0, 1] if lengths[0] == lengths[1] else [lengths.index(n)] * 2
    pair, sds = np.array([series[i] for i in rows]), noise_sds and [noise_sds[i] for i in rows]
    snr = np.sqrt(np.prod(_compute_detrended_spectra(pair, sds).snr, axis=0))
    passband = np.sqrt(snr / (1 + snr))
    # The signal's band, that band whitened, and all frequencies whitened.
    filters = [passband, passband / np.sqrt(1 + snr), (1 + snr) ** -0.5]
    filters = filters if snr.max() > 0.02 else filters[-1:]
    search = LagSearch(series, noise_sds, bounds, prior, lags, filters)
    scores = {sign: search.score_lags(0, sign).min() for sign in ((1,) if prior else (1, -1))}
    likelihoods: dict[int, DelayLikelihood] = {}
    for sign in sorted(scores, key=scores.__getitem__):
        likelihoods[sign] = likelihood = search.compute_likelihood(sign)
        is_decisive = search.compute_log_evidence(likelihood) > DECISIVE_LOG_EVIDENCE
        if is_decisive and scores.get(-sign, 0) > MIN_RIVAL_SCORE_RATIO * scores[sign]:
            break
    return likelihoods


@dataclass(frozen=True, eq=False)
class LagSearch:
    """The correlations of two series at integer `lags`, after each of `filters`."""

    series: Sequence[Floats]
    noise_sds: Sequence[float] | None
    bounds: tuple[float, float]
    prior: SpectralPrior | None
    lags: Indices
    filters: Sequence[Floats]
    _correlations: dict[int, Floats] = field(default_factory=dict)

    def compute_log_unexplained(self, filter_index: int, sign: int) -> Floats:
        """Return log(1 − correlation²) at each lag, or 0 where it has the other sign."""
        if filter_index not in self._correlations:
            gains = self.filters[filter_index]
            self._correlations[filter_index] = _correlate(self.series, gains, self.lags)
        return np.log1p(-(np.clip(sign * self._correlations[filter_index], 0, 1 - 1e-14) ** 2))

    def score_lags(self, filter_index: int, sign: int) -> Floats:
        """Return a score that is lowest at the best lag."""
        lengths = _find_overlaps(self.series, self.lags)[1]
        return np.asarray(self.compute_log_unexplained(filter_index, sign) * lengths)

    def compute_log_evidence(self, likelihood: DelayLikelihood) -> float:
        return likelihood.density.log_total_mass - math.log(self.bounds[1] - self.bounds[0])

    def compute_likelihood(self, sign: int) -> DelayLikelihood:
        """Return the likelihood at the best lag, with its peak repeated at any as good."""
        likelihood = self._correct(self._find_best_likelihood(sign), sign)
        density, gains = likelihood.density, self.filters[0]
        dof = 2 * float(np.sum(gains**2) / gains.max() ** 2)
        repeats, log_weights = _find_repeats(self.lags, self.compute_log_unexplained(0, sign), dof)
        if len(others := np.flatnonzero(np.abs(repeats - density.mode()) > 2)):
            # A smooth series can have spurious correlation peaks, so a full fit confirms a repeat.
            lengths = _find_overlaps(self.series, repeats[others].round().astype(np.intp))[1]
            scores = log_weights[others] + lengths / min(map(len, self.series))
            lag = round(repeats[others[scores.argmax()]])
            log_mass = self._fit_at_lag(lag, sign).density.restrict(lag - 3, lag + 3).log_total_mass
            if log_mass > min(density.log_total_mass / 2, density.log_total_mass - 15):
                density = _replicate_peak(density, repeats, log_weights)
        return likelihood._replace(density=density.restrict(*self.bounds))

    def _find_best_likelihood(self, sign: int) -> DelayLikelihood:
        likelihoods: dict[int, DelayLikelihood] = {}
        tolerance = 1 + min(map(len, self.series)) / 10**4
        for index in range(len(self.filters)):
            lag = int(self.lags[self.score_lags(index, sign).argmin()])
            for is_last_attempt in (False, True):
                likelihood = likelihoods[lag] = likelihoods.get(lag) or self._fit_at_lag(lag, sign)
                mode, log_evidence = (
                    likelihood.density.mode(),
                    self.compute_log_evidence(likelihood),
                )
                # Truncating again at the mode matters only if it moves the endpoints appreciably.
                if is_last_attempt or abs(mode - lag) <= tolerance or log_evidence < 0:
                    break
                del likelihoods[lag]
                lag = round(mode)
            if log_evidence > DECISIVE_LOG_EVIDENCE and (
                likelihood.signal_coherence > 0.99
                or self.compute_log_unexplained(index, sign).min() < math.log(0.02)
            ):
                break
        return max(likelihoods.values(), key=lambda candidate: candidate.density.log_total_mass)

    def _fit_at_lag(self, lag: int, sign: int) -> DelayLikelihood:
        """Return the periodic likelihood of the series, truncated to their overlap at `lag`."""
        starts, length = _find_overlaps(self.series, lag)
        size = int(length if length < 4096 else prev_fast_len(length, real=False))
        segments = self._cut_segments(starts + (length - size) // 2, size, sign)
        low, high = np.clip(np.subtract(self.bounds, lag), -size / 2, size / 2)
        spectra = _compute_detrended_spectra(segments, self.noise_sds)
        likelihood = spectra.compute_likelihood(self.prior, low, high)
        return likelihood._replace(density=likelihood.density.translate(lag))

    def _correct(self, likelihood: DelayLikelihood, sign: int) -> DelayLikelihood:
        """Apply the sandwich correction, to the matching part of the longer series."""
        lengths = np.array([len(row) for row in self.series])
        starts = _find_overlaps(self.series, round(likelihood.density.mode()))[0]
        starts = np.minimum(starts, lengths - lengths.min())
        offset = int(starts[1] - starts[0])
        corrected = apply_sandwich_correction(
            likelihood._replace(density=likelihood.density.translate(-offset)),
            self._cut_segments(starts, lengths.min(), sign),
            (self.bounds[0] - offset, self.bounds[1] - offset),
            periodic=False,
        )
        return corrected._replace(density=corrected.density.translate(offset))

    def _cut_segments(self, starts: Indices, size: int, sign: int) -> Floats:
        first, second = (row[i : i + size] for row, i in zip(self.series, starts, strict=True))
        return np.array([first, sign * second])


def _find_overlaps(series: Sequence[Floats], lags: Any) -> tuple[Indices, Any]:
    """Return the first index in each series (rows), and the length, of their overlap at `lags`."""
    starts = np.maximum([-lags, lags], 0)
    return starts, np.minimum(len(series[0]) - starts[0], len(series[1]) - starts[1])


def _compute_detrended_spectra(series: Floats, noise_sds: Sequence[float] | None) -> ChannelSpectra:
    """Return the spectra after subtracting the ramp that explains the jump between the endpoints.

    The jump is fitted by weighted least squares, with one variance per octave. A line through the
    end samples would add their noise to both channels as a ramp, which resembles a common signal.
    """
    n = series.shape[1]
    jumps = series[:, -1:] - series[:, :1]
    ramp = (
        -0.5 * math.sqrt(n) / (n - 1) * (1 - 1j / np.tan(np.arange(1, (n + 1) // 2) * math.pi / n))
    )
    dfts = compute_dft(series) - jumps * ramp
    octave_starts = np.append(0, 2 ** np.arange(2, max(len(ramp) // 2, 1).bit_length()) - 1)
    powers, cross_powers, ramp_powers = (
        np.add.reduceat(terms, octave_starts, axis=-1)
        for terms in (np.abs(dfts) ** 2, (dfts * ramp.conj()).real, np.abs(ramp) ** 2)
    )
    corrections = np.zeros((2, 1))
    for _ in range(8):
        residual_powers = np.maximum(
            powers - 2 * corrections * cross_powers + corrections**2 * ramp_powers, 1e-12 * powers
        )
        weights = np.diff(octave_starts, append=len(ramp)) / (residual_powers + 1e-200)
        corrections = (np.sum(weights * cross_powers, axis=1) / (weights @ ramp_powers))[:, None]
    # A jump within 3.5 standard errors of zero is not removed.
    is_insignificant = 2 * (jumps + corrections) ** 2 * (weights @ ramp_powers)[:, None] < 3.5**2
    return ChannelSpectra(
        dfts - np.where(is_insignificant, -jumps, corrections) * ramp, n, noise_sds
    )


def _correlate(series: Sequence[Floats], gains: Floats, lags: Indices) -> Floats:
    """Return the Pearson correlation of the filtered series over their overlap at each lag.

    `gains` are at the Fourier frequencies of the shorter series.
    """
    (first_starts, second_starts), overlap_lengths = _find_overlaps(series, lags)
    filtered = []
    for row in series:
        frequencies = np.arange(len(row)) * (min(map(len, series)) / len(row) / 2)
        values = idct(dct(row) * np.interp(frequencies, np.arange(len(gains)) + 1, gains))
        filtered.append(values / (np.abs(values).max() + 1e-300))
    fft_size = next_fast_len(
        max(len(series[0]) + lags[-1], len(series[1]) - lags[0], *map(len, series)), real=True
    )
    first, second = (rfft(row, fft_size) for row in filtered)
    cross_products = irfft(second * first.conj(), fft_size)[lags]

    def compute_moments(row: Floats, starts: Indices) -> tuple[Floats, Floats]:
        """Return the sum and the centered sum of squares over each overlap."""
        cumulative = np.pad(np.cumsum([row, row**2], axis=1), ((0, 0), (1, 0)))
        sums, squares = cumulative[:, starts + overlap_lengths] - cumulative[:, starts]
        return sums, np.maximum(squares - sums**2 / overlap_lengths, 0) + 1e-9

    first_sums, first_squares = compute_moments(filtered[0], first_starts)
    second_sums, second_squares = compute_moments(filtered[1], second_starts)
    return np.asarray(
        (cross_products - first_sums * second_sums / overlap_lengths)
        / np.sqrt(first_squares * second_squares)
    )


def _find_repeats(lags: Indices, log_unexplained: Floats, dof: float) -> tuple[Floats, Floats]:
    """Return the fractional lags with a correlation near the maximum, and their log weights.

    `log_unexplained` is log(1 − correlation²) at `lags`, and `dof` its degrees of freedom.
    """
    unexplained = np.exp(log_unexplained)
    indices = 1 + np.flatnonzero(
        (unexplained[1:-1] < unexplained[:-2]) & (unexplained[1:-1] <= unexplained[2:])
    )
    left, center, right = (unexplained[indices + step] for step in (-1, 0, 1))
    curvatures = left + right - 2 * center
    offsets = (left - right) / (2 * curvatures)
    # The second term allows for the error of parabolic interpolation between integer lags.
    minima = np.maximum(center - curvatures * offsets**2 / 2, 0) + curvatures**2 / 8 + 1e-12
    if not len(indices) or minima.min() > 0.5:
        return np.zeros(0), np.zeros(0)
    log_weights = np.minimum(math.sqrt(2 * dof) - dof / 2 * np.log(minima / minima.min()), 0)
    keep_mask = (log_weights > -20) & (minima < 0.75)
    return lags[indices[keep_mask]] + offsets[keep_mask], log_weights[keep_mask]


def _replicate_peak(
    density: PiecewiseConstantDensity, lags: Floats, log_weights: Floats
) -> PiecewiseConstantDensity:
    """Return `density` with its peak copied to each of `lags`, if the peak is at one of them."""
    if len(lags) < 2:
        return density
    nearest = int(np.abs(lags - density.mode()).argmin())
    radius = float(np.diff(lags).min()) / 2
    if abs(lags[nearest] - density.mode()) > radius:
        return density
    peak = density.restrict(lags[nearest] - radius, lags[nearest] + radius)
    copies = map(
        peak.translate, lags - lags[nearest], log_weights - log_weights[nearest], strict=True
    )
    return PiecewiseConstantDensity(*map(np.concatenate, zip(*copies, strict=True)))
