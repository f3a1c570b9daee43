"""The discrete cosine transform, as an `OrthonormalTransform`."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
lazy from scipy.fft import dct, idct, rfft

from credibly._core import Floats
from credibly.spaces.bases.basis import CosineBasis, evaluate_expansion, iterate_batches


@dataclass(frozen=True)
class CosineTransform:
    def sizes(self, n: int) -> list[int]:
        return [1, n]

    def transform(self, values: Any, *, sampled: bool = True) -> Floats:

        return np.asarray(dct(values, norm="ortho"))

    def inverse(self, coefficients: Any, *, sampled: bool = True) -> Floats:

        return np.asarray(idct(coefficients, norm="ortho"))

    def evaluate(self, coefficients: Any, at: Any) -> Floats:
        size, step_count = np.shape(coefficients)[-1], len(at) - 1
        if min(size, step_count) >= 512 and np.array_equal(at, np.linspace(0, 1, step_count + 1)):
            amplitudes = np.where(np.arange(size) > 0, math.sqrt(2), 1)
            return _evaluate_on_uniform_grid(coefficients * amplitudes, step_count)
        return evaluate_expansion(CosineBasis(size), np.asarray(at), np.asarray(coefficients))

    def project(self, values: Floats, n: int) -> Floats:
        return np.asarray(self.transform(values)[:n] / np.sqrt(len(values)))

    def sum_abs_terms(self, amplitudes: Floats, at: Floats, power: Literal[1, 2]) -> Floats:
        if power == 2:  # Since 2 cos² x = 1 + cos 2x, the sum is itself a cosine series.
            series = np.zeros(2 * len(amplitudes))
            series[0], series[2::2] = amplitudes @ amplitudes, amplitudes[1:] ** 2 / math.sqrt(2)
            return self.evaluate(series, at)
        basis, batches = CosineBasis(len(amplitudes)), iterate_batches(len(at), len(amplitudes))
        return np.concatenate(
            [np.abs(basis.evaluate(at[batch])) @ np.abs(amplitudes) for batch in batches]
        )

    def compute_sample_covariances(self, sds: Floats) -> tuple[Floats, Floats]:
        n = len(sds)
        squares = self.sum_abs_terms(sds, np.linspace(0, 1, 2 * n + 1), 2)
        # 2 cos(x − h) cos(x + h) = 2 cos² x − (1 − cos 2h).
        loss = sds**2 @ (1 - np.cos(np.pi * np.arange(n) / n))
        return squares[1::2] / n, (squares[2:-1:2] - loss) / n


def _evaluate_on_uniform_grid(amplitudes: Floats, step_count: int) -> Floats:
    """Return Σₖ amplitudesₖ cos(πkj / m) for j = 0…m = step_count. Terms 2m apart are aliased."""

    aliased = np.zeros((*amplitudes.shape[:-1], 2 * step_count))
    for start in range(0, amplitudes.shape[-1], 2 * step_count):
        segment = amplitudes[..., start : start + 2 * step_count]
        aliased[..., : segment.shape[-1]] += segment
    return np.asarray(rfft(aliased).real)
