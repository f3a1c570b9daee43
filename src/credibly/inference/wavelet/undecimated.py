"""The undecimated wavelet transform: the coefficients of every circular shift at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
lazy from scipy.fft import irfft, rfft

from credibly._core import Floats
from credibly.spaces.bases.boundary_filters import get_daubechies_filter, to_high_pass
lazy from credibly.inference.wavelet.kernels import add_filtered, sample_shifted_series


@dataclass(frozen=True)
class UndecimatedTransform:
    """A periodic Daubechies transform with `moments` vanishing moments and `depth` levels.

    Levels j = 0, 1, … run from fine to coarse, and each is as long as the signal. White noise has
    the same variance at every level.
    """

    moments: int
    depth: int

    def decompose(self, values: Floats) -> Iterator[Floats]:
        """Yield the detail coefficients of each level, then the approximation coefficients."""
        for level in range(self.depth):
            yield self._apply_filter(values, "high", level, np.zeros(len(values)))
            values = self._apply_filter(values, "low", level, np.zeros(len(values)))
        yield values

    def reconstruct(self, levels: Sequence[Floats]) -> Floats:
        """Return the inverse transform, averaged over shifts, of `depth + 1` levels."""
        values = levels[-1]
        for level in reversed(range(self.depth)):
            values = self._apply_filter(values, "low", level, np.zeros(len(values)), inverse=True)
            self._apply_filter(levels[level], "high", level, values, inverse=True)
        return values

    @property
    def sampling_rates(self) -> Floats:
        """The fraction of each level's coefficients in any one shift, with shape (depth + 1,)."""
        return 2.0 ** -np.minimum(np.arange(self.depth + 1) + 1, self.depth)

    def propagate_variances(self, variances: Sequence[Floats]) -> Floats:
        """Return the variance at each sample, averaged over shifts.

        `variances` holds the coefficient variances of the finest levels. Other levels add nothing.
        """
        sample_count = len(variances[0])
        impulse_responses = self.decompose(np.eye(1, sample_count)[0])
        spectrum = sum(
            rate * rfft(level_variances.astype(float)) * rfft(response**2).conj()
            for rate, level_variances, response in zip(
                self.sampling_rates, variances, impulse_responses, strict=False
            )
        )
        return np.maximum(irfft(np.asarray(spectrum), sample_count), 0)

    def sample_errors(
        self, sds: NDArray[np.float32], sample_count: int, draw_count: int, rng: np.random.Generator
    ) -> Floats:
        """Return zero-mean draws (rows) of the first `sample_count` samples.

        `sds` are those of the coefficients, with shape (depth + 1, signal_length). Each draw is in
        the orthogonal basis of one random shift, so the covariance is the average over shifts.
        """
        (low_pass, _), (high_pass, _) = self._filters.values()
        offsets = np.array(
            [[self._get_offset(band, j) for band in self._filters] for j in range(self.depth)]
        )
        draws = np.empty((draw_count, sample_count))
        sample_shifted_series(sds, low_pass, high_pass, offsets, rng, draws)
        return draws

    @cached_property
    def _filters(self) -> dict[str, tuple[Floats, float]]:
        """The taps of each filter and their energy centroid, which aligns the levels in time."""
        low_pass = get_daubechies_filter(self.moments)
        return {
            band: (taps, float(taps**2 @ np.arange(len(taps))))
            for band, taps in {"low": low_pass, "high": to_high_pass(low_pass)}.items()
        }

    def _get_offset(self, band: str, level: int) -> int:
        return -round(self._filters[band][1] * (1 << level))

    def _apply_filter(
        self, values: Floats, band: str, level: int, out: Floats, *, inverse: bool = False
    ) -> Floats:
        """Add to `out` the output of the "low" or "high" pass filter, dilated by 2 ** `level`."""
        taps, stride, offset = self._filters[band][0], 2**level, self._get_offset(band, level)
        if inverse:
            taps, stride, offset = taps / 2, -stride, -offset
        add_filtered(values, taps, stride, offset, out)
        return out
