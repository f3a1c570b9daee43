"""The posterior distribution of a sparse regression, in the columns and units of X."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array
from scipy.special import ndtr, ndtri

from credibly._core import Floats, Indices, Mask
from credibly._core.matrices import Matrix, find_complete_rows, to_dense
from credibly.design.encoding import DesignEncoder
from credibly.inference.mcmc.trace import select_rows
from credibly.inference.variable_selection.model import SelectionResult
from credibly.models.regression.design import ProjectedDesign

MIN_NONZERO_DRAWS = 20  # With fewer, a coefficient's slab is approximated by a normal distribution.
MAX_GROUPED_COLUMNS = 2000  # The number of columns whose correlations are stored.


@dataclass(frozen=True, eq=False)
class RegressionDistribution:
    """Posterior moments and draws of the coefficients β. Of X, it stores only `correlations`."""

    encoder: DesignEncoder
    moments: Floats  # P(β ≠ 0), E β and E β²; shape (3, column_count).
    size_probabilities: Floats  # Shape (column_count + 1,).
    log_marginal_likelihood: float | None
    supports: csr_array  # Without the forced columns; shape (support_count, column_count).
    support_probabilities: Floats  # The probability of each support.
    draws: csr_array  # Of β; shape (draw_count, column_count).
    noise_sds: Floats  # Draws of the noise sd, paired with `draws`.
    intercepts: Floats  # Draws of the intercept, paired with `draws`.
    mean_intercept: float
    chain_count: int  # Draw i is from chain i modulo this.
    group_candidates: Indices  # The most probable columns, by decreasing inclusion probability.
    correlations: NDArray[np.float32]  # Absolute correlations of the `group_candidates`.

    @classmethod
    def from_result(
        cls,
        result: SelectionResult,
        design: ProjectedDesign,
        encoder: DesignEncoder,
        y_scale: float,
        residual_dof: int,
        intercept: bool,
        rng: np.random.Generator,
    ) -> Self:
        """Undo the scaling of `result`, and draw the forced coefficients and the intercept."""
        statistics, candidates, forced = design.statistics, design.candidates, design.forced
        column_count = len(statistics.x_means)
        factors = y_scale * design.factors
        moments = np.zeros((3, column_count))
        moments[:, candidates] = (
            _average_duplicates(result.moments, design.representatives) * factors ** np.c_[:3]
        )
        noise_sds = y_scale * result.noise_draws
        draws = _expand_columns(result.draws.multiply(factors), candidates, column_count)

        # Given the other coefficients, the forced ones are normal around their least-squares fit.
        inverse = solve_triangular(design.cholesky_factor, np.eye(len(forced)), lower=True)
        centers = (design.y_loadings - draws @ design.loadings.T) @ inverse
        mean = (design.y_loadings - design.loadings @ moments[1]) @ inverse
        variance = centers.var(axis=0) + np.mean(noise_sds**2) * np.sum(inverse**2, axis=0)
        moments[:, forced] = np.ones(len(forced)), mean, mean**2 + variance
        forced_draws = centers + noise_sds[:, None] * rng.standard_normal(centers.shape) @ inverse
        draws = draws + _expand_columns(forced_draws, forced, column_count)
        intercept_errors = (
            intercept
            * noise_sds
            * rng.standard_normal(len(noise_sds))
            / math.sqrt(statistics.row_count)
        )

        visited = np.flatnonzero(result.supports.sum(axis=0))
        grouped = visited[
            np.argsort(-moments[0, candidates[visited]], kind="stable")[:MAX_GROUPED_COLUMNS]
        ]
        norms = np.sqrt(design.diagonal[grouped])
        return cls(
            encoder=encoder,
            moments=moments,
            size_probabilities=np.pad(
                result.size_probabilities,
                (len(forced), column_count - len(forced) - len(candidates)),
            ),
            log_marginal_likelihood=None
            if result.log_evidence is None
            else result.log_evidence - residual_dof * math.log(math.sqrt(2 * math.pi) * y_scale),
            supports=_expand_columns(result.supports, candidates, column_count),
            support_probabilities=result.support_probabilities,
            draws=draws,
            noise_sds=noise_sds,
            intercepts=statistics.y_mean - draws @ statistics.x_means + intercept_errors,
            chain_count=result.diagnostics.chain_count if result.diagnostics else 1,
            mean_intercept=statistics.y_mean - float(statistics.x_means @ moments[1]),
            group_candidates=candidates[grouped],
            correlations=np.abs(design.get_submatrix(grouped) / np.outer(norms, norms)).astype(
                np.float32
            ),
        )

    def __len__(self) -> int:
        return len(self.moments[0])

    def inclusion(self) -> Floats:
        return np.minimum(self.moments[0, :], 1)

    def compute_null_probabilities(self) -> Floats:
        return 1 - self.inclusion()

    def mean(self) -> Floats:
        return self.moments[1, :].copy()

    def sd(self) -> Floats:
        return np.sqrt(np.maximum(self.moments[2, :] - self.mean() ** 2, 0))

    def size(self) -> Floats:
        return self.size_probabilities

    def log_evidence(self) -> float | None:
        return self.log_marginal_likelihood

    def compute_tail(self, bound: float) -> Floats:
        """Return P(β > `bound`), from the same approximation as `quantile`."""
        slab_tails = 1 - self._compute_slab_cdf(bound)
        return self.inclusion() * slab_tails + (bound < 0) * self.compute_null_probabilities()

    def lfsr(self) -> Floats:
        negative = self._negative_probabilities
        return self.compute_null_probabilities() + self.inclusion() * np.minimum(
            negative, 1 - negative
        )

    def quantile(self, q: float) -> Floats:
        """Return quantiles. The atom at zero comes from `moments`, and the slab from `draws`."""
        inclusion = self.inclusion()
        is_negative = q < inclusion * self._negative_probabilities
        is_positive = 1 - q < inclusion * (1 - self._negative_probabilities)
        mean, sd = self._slab_mean_and_sd
        quantiles = np.zeros(len(self))
        for j in np.flatnonzero(is_negative | is_positive):
            slab_q = q / inclusion[j] if is_negative[j] else 1 - (1 - q) / inclusion[j]
            draws = self._csc_draws.data[slice(*self._csc_draws.indptr[j : j + 2])]
            quantiles[j] = (
                mean[j] + sd[j] * ndtri(slab_q)
                if len(draws) < MIN_NONZERO_DRAWS
                else np.quantile(draws, slab_q)
            )
        return quantiles

    def sample(self, draw_count: int, rng: np.random.Generator) -> Floats:
        return to_dense(
            self.draws[select_rows(len(self.noise_sds), self.chain_count, draw_count, rng)]
        )

    def encode(self, values: Any) -> tuple[Matrix, Mask]:
        matrix = self.encoder.encode(values)
        return matrix, find_complete_rows(matrix, self.encoder.names)

    @cached_property
    def _csc_draws(self) -> Any:
        return self.draws.tocsc()

    @cached_property
    def _slab_mean_and_sd(self) -> tuple[Floats, Floats]:
        """The mean and the sd of each coefficient, given that it is non-zero."""
        mean, second_moment = self.moments[1:] / np.maximum(self.moments[0], 1e-300)
        return mean, np.sqrt(np.maximum(second_moment - mean**2, 0)) + 1e-300

    @cached_property
    def _negative_probabilities(self) -> Floats:
        """The probability that each coefficient is negative, given that it is non-zero."""
        return self._compute_slab_cdf(0.0)

    def _compute_slab_cdf(self, bound: float) -> Floats:
        mean, sd = self._slab_mean_and_sd
        counts = np.diff(self._csc_draws.indptr)
        columns = np.repeat(np.arange(len(self)), counts)
        return np.where(
            counts < MIN_NONZERO_DRAWS,
            ndtr((bound - mean) / np.maximum(sd, 1e-9 * abs(mean))),
            np.bincount(columns, self._csc_draws.data <= bound, len(self)) / np.maximum(counts, 1),
        )


def _expand_columns(values: Any, columns: Indices, column_count: int) -> csr_array:
    """Return a matrix of `column_count` columns, with `values` at `columns` and zero elsewhere."""
    matrix = csr_array(values)
    return csr_array(
        (matrix.data, columns[matrix.indices], matrix.indptr), (matrix.shape[0], column_count)
    )


def _average_duplicates(moments: Floats, representatives: Indices) -> Floats:
    """Average the estimated `moments` over duplicate columns, whose posteriors are equal."""
    counts = np.bincount(representatives)[representatives]
    return np.array(
        [np.bincount(representatives, row)[representatives] / counts for row in moments]
    )
