"""Estimates of the noise and signal power in two channels, which do not depend on the delay."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from credibly._core import Floats

MAX_BAND_COUNT = 8
# Power as a function of frequency / bandwidth.
LOWPASS_PROFILES: list[Callable[[Floats], Floats]] = [
    lambda x: np.exp(-np.minimum(x * x, 200)),
    lambda x: np.exp(-np.minimum(2 * x, 200)),
    lambda x: (1 + x * x) ** -1,
    lambda x: (1 + x * x / 2) ** -2,
]
LOWPASS_PENALTY = 5.0  # In log evidence, for fitting the profile, bandwidth and amplitude.
MIN_NOISE_FRACTION = 1e-14  # Of the mean power. A smaller variance is rounding error.


def estimate_noise_variance(powers: Floats, design_effect: float) -> float:
    """Return the mean of a periodogram over its lowest-power bands, excluding spectral lines."""
    bands = np.array_split(powers, min(MAX_BAND_COUNT, len(powers) // 16 + 1))
    medians = np.array([np.median(band[:: len(band) // 2000 + 1]) for band in bands])
    max_median = medians.min() * (
        1.05 + math.expm1(5 * math.sqrt(design_effect / min(len(bands[0]), 2000)))
    )
    noise_powers = np.concatenate([bands[index] for index in np.flatnonzero(medians <= max_median)])
    variance = noise_powers[noise_powers <= 14 * np.median(medians[medians <= max_median])].mean()
    return float(max(variance, MIN_NOISE_FRACTION * powers.mean(), 1e-300))


def estimate_snr(powers: Floats, likelihood_weight: float) -> Floats:
    """Return the signal-to-noise ratio of each channel at each frequency.

    `powers`, of shape (2, frequency_count), holds the periodograms over their noise variances.
    `likelihood_weight` is the effective number of independent values for each of its entries. The
    channels have one spectrum up to a gain, unless separate spectra fit much better.
    """
    separate, block_count, log_evidence = _fit_block_spectrum(powers, likelihood_weight)
    totals = separate @ (separate.sum(axis=0) / (1 + separate.sum(axis=0)))
    if not totals.min() > 0:
        return separate
    tied = np.outer(totals / totals.sum(), separate.sum(axis=0))
    separate_loss, tied_loss = (
        np.sum(np.log1p(snr) + powers / (1 + snr)) for snr in (separate, tied)
    )
    if tied_loss - separate_loss > 2 * block_count + 4:
        return separate
    lowpass, lowpass_log_evidence = _fit_lowpass_spectrum(
        powers, totals / totals.sum(), likelihood_weight
    )
    return lowpass if lowpass_log_evidence > log_evidence else tied


def _fit_lowpass_spectrum(
    powers: Floats, channel_fractions: Floats, likelihood_weight: float
) -> tuple[Floats, float]:
    """Return the best spectrum among `LOWPASS_PROFILES`, and its log evidence.

    On a decaying spectrum, a constant block would overweight its highest frequencies.
    """
    frequency_count = powers.shape[1]
    octave_count = frequency_count.bit_length()
    starts = np.unique(np.geomspace(1, frequency_count, 5 * octave_count).astype(int) - 1)
    sizes = np.diff(starts, append=frequency_count)
    means = np.add.reduceat(powers, starts, axis=1) / sizes
    bandwidths = np.geomspace(1, frequency_count, 4 * octave_count)[:, None]
    candidates = 1e-30 + np.concatenate(
        [profile((starts + (sizes + 1) / 2) / bandwidths) for profile in LOWPASS_PROFILES]
    )
    # Fisher scoring for the amplitude of each candidate.
    amplitudes = means.sum(axis=0).max() / candidates.max(axis=1, keepdims=True)
    for _ in range(5):
        variances = 1 + channel_fractions[:, None, None] * (amplitudes * candidates)
        signal_fractions = 1 - 1 / variances
        scores = np.sum(signal_fractions * (means[:, None] / variances - 1), axis=0) @ sizes
        information = np.sum(signal_fractions**2, axis=0) @ sizes + 1e-9
        amplitudes *= np.clip(1 + scores / information, 0.2, 5)[:, None]
    variances = 1 + channel_fractions[:, None, None] * (amplitudes * candidates)
    log_ratios = (
        likelihood_weight
        * np.sum(means[:, None] * (1 - 1 / variances) - np.log(variances), axis=0)
        @ sizes
    )
    profile_index, bandwidth_index = divmod(best := int(log_ratios.argmax()), len(bandwidths))
    spectrum = amplitudes[best] * LOWPASS_PROFILES[profile_index](
        np.arange(1.0, frequency_count + 1) / bandwidths[bandwidth_index]
    )
    return np.outer(channel_fractions, spectrum), float(log_ratios[best]) - LOWPASS_PENALTY


def _fit_block_spectrum(powers: Floats, likelihood_weight: float) -> tuple[Floats, float, float]:
    """Average the spectrum over all dyadic partitions into blocks of zero or constant signal power.

    A block's log evidence is its maximum log likelihood minus a penalty. Return the signal-to-noise
    ratios, the expected number of nonzero blocks, and the log Bayes factor against no signal.
    """
    sums, sizes = powers, np.ones(powers.shape[1])
    split_log_evidence = np.full(len(sizes), -np.inf)  # A single frequency cannot be split.
    levels: list[tuple[Floats, Floats, Floats]] = []
    while True:
        excess = np.maximum(sums / sizes - 1, 0)
        # Signal is expected at low frequencies, so the penalty increases with the block's index.
        penalties = 2.5 + 2 * np.log1p(np.arange(len(sizes)))
        signal_log_odds = (
            likelihood_weight * sizes * np.sum(excess - np.log1p(excess), axis=0) - penalties
        )
        leaf_log_evidence = np.logaddexp(0, signal_log_odds)
        log_evidence = np.logaddexp(leaf_log_evidence, split_log_evidence) - (
            math.log(2) if levels else 0
        )
        levels.append(
            (excess, expit(signal_log_odds), expit(leaf_log_evidence - split_log_evidence))
        )
        if len(sizes) == 1:
            break
        sums, sizes, split_log_evidence = (
            np.add.reduceat(values, np.arange(0, values.shape[-1], 2), axis=-1)
            for values in (sums, sizes, log_evidence)
        )
    snr = np.zeros((2, 1))
    node_probabilities = np.ones(1)  # The probability that every ancestor of a block is split.
    block_count = 0.0
    for excess, signal_probabilities, leaf_probabilities in reversed(levels):
        snr, node_probabilities = (
            np.repeat(values, 2, axis=-1)[..., : excess.shape[1]]
            for values in (snr, node_probabilities)
        )
        block_probabilities = node_probabilities * leaf_probabilities * signal_probabilities
        snr = snr + excess * block_probabilities
        node_probabilities = node_probabilities * (1 - leaf_probabilities)
        block_count += float(block_probabilities.sum())
    return snr, block_count, float(log_evidence[0])
