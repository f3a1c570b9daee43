"""The exact posterior under a histogram or Pólya tree prior."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import betainc, betaincinv, betaln, softmax, xlog1py, xlogy

from credibly._core import Floats, Indices, derive_seed, format_prior
from credibly._numerics.piecewise import PiecewiseFunctions
from credibly._numerics.roots import solve_increasing
from credibly.inference.bands import (
    SQRT_LINK,
    TabulatedDraws,
    compute_band,
    compute_envelope,
    get_draw_count,
)
from credibly.models.density.data import DensityData
from credibly.models.density.log_density import DensityFit
from credibly.posterior import ReportEntry
from credibly.posterior.distributions.density import UnitDensity
from credibly.priors.densities import ConjugateDensityPrior
from credibly.priors.piecewise_constant import DirichletHistogram, PiecewiseConstantDistribution
from credibly.spaces.transforms.unit_interval import UnitIntervalTransform

STORED_DRAW_COUNT = 2000
MIN_COMPONENT_WEIGHT = 1e-14


@dataclass(frozen=True, eq=False)
class ConjugateDensity(UnitDensity):
    """A mixture of conjugate posteriors, one for each value of the prior's hyperparameters."""

    components: Sequence[PiecewiseConstantDistribution]
    weights: Floats
    histogram: DirichletHistogram  # A posterior whose bins are unions of the cells, for the band.
    seed: int

    @property
    def _cell_count(self) -> int:
        return max(component.cell_count for component in self.components)

    @property
    def _nodes(self) -> Floats:
        return np.arange(self._cell_count + 1) / self._cell_count

    @cached_property
    def stored(self) -> PiecewiseFunctions:
        return self.sample(STORED_DRAW_COUNT, np.random.default_rng(self.seed))

    def sample(self, draw_count: int, rng: np.random.Generator) -> PiecewiseFunctions:
        component_indices = rng.choice(len(self.components), draw_count, p=self.weights)
        densities = np.empty((draw_count, self._cell_count))
        for index in np.unique(component_indices):
            rows = np.flatnonzero(component_indices == index)
            densities[rows] = self._upsample_cells(self.components[index].sample(len(rows), rng))
        return PiecewiseFunctions(self._nodes, densities)

    @cached_property
    def mean(self) -> PiecewiseFunctions:
        return PiecewiseFunctions(self._nodes, self._moments[:1])

    @cached_property
    def sd(self) -> PiecewiseFunctions:
        return PiecewiseFunctions(self._nodes, self._moments[1:])

    def compute_cdf_sd(self, coordinates: Floats) -> Floats:
        moments = [component.compute_cdf_moments(coordinates) for component in self.components]
        return np.asarray(self._mix_moments(moments)[1])

    def quantiles(self, q: Sequence[float]) -> PiecewiseFunctions:
        """Return pointwise quantiles: exact if each marginal is a scaled Beta or a constant."""
        marginals = [component.get_beta_marginals() for component in self.components]
        if any(
            marginal is None and component.cell_count > 1
            for marginal, component in zip(marginals, self.components, strict=True)
        ):
            return super().quantiles(q)
        # A single bin has density 1, encoded as 2 Beta(1e32, 1e32), which is constant in float64.
        a, b = np.stack(
            [
                self._upsample_cells(np.full((2, 1), 1e32) if marginal is None else marginal)
                for marginal in marginals
            ],
            axis=1,
        )
        scales = np.array([[max(component.cell_count, 2)] for component in self.components])
        return PiecewiseFunctions(
            self._nodes,
            np.array(
                [_compute_beta_mixture_quantile(self.weights, scales, a, b, level) for level in q]
            ),
        )

    def build_band(self, level: float, rng: np.random.Generator) -> PiecewiseFunctions:
        """Widen the band to a histogram's band over each bin and its two adjacent bins.

        A density that is monotone over three bins lies, in the middle one, between the averages of
        the outer two.
        """
        posterior_band = super().build_band(level, rng)
        source = TabulatedDraws(np.sqrt(self.histogram.sample(get_draw_count(level), rng)))
        limits = compute_band([source], SQRT_LINK, self._nodes, level, rng)
        padded = np.pad(
            limits.evaluate(limits.grid), ((0, 0), (1, 1)), "reflect", reflect_type="odd"
        )
        low, high = sliding_window_view(padded, 3, axis=1)
        widened = self._upsample_cells(np.array([np.maximum(low.min(axis=1), 0), high.max(axis=1)]))
        return posterior_band.with_values(compute_envelope([posterior_band.values, widened]))

    @cached_property
    def _moments(self) -> Floats:
        return self._mix_moments(
            [self._upsample_cells(component.moments()) for component in self.components]
        )

    def _mix_moments(self, moments: Sequence[Floats]) -> Floats:
        """Return the mixture's (mean, sd) from each component's (mean, variance), as rows."""
        means, variances = np.stack(moments, axis=1)
        mean = self.weights @ means
        return np.array([mean, np.sqrt(self.weights @ (variances + (means - mean) ** 2))])

    def _upsample_cells(self, values: Floats) -> Floats:
        """Repeat the columns of `values` so that there is one for each of the finest cells."""
        return np.repeat(values, self._cell_count // values.shape[1], axis=1)


def fit_conjugate_density(
    data: DensityData,
    transform: UnitIntervalTransform,
    prior: ConjugateDensityPrior,
    rng: np.random.Generator,
) -> DensityFit[ConjugateDensity]:
    priors = prior.get_components(data.total_count)
    cell_count = max(component.cell_count for component in priors.values())
    edges = transform.inverse(np.arange(1, cell_count) / cell_count)
    # A value on an edge belongs to the lower cell, even if rounding error has moved the edge.
    cumulative = data.count_up_to(edges + 4 * np.spacing(np.abs(transform.data_range).max()))
    counts = np.diff(cumulative, prepend=0, append=data.total_count)
    fits = [p.condition_on(counts.reshape(p.cell_count, -1).sum(1)) for p in priors.values()]
    weights = softmax([log_evidence for _, log_evidence in fits])
    indices = np.flatnonzero(weights > MIN_COMPONENT_WEIGHT)
    components = [fits[index][0] for index in indices]
    cell_count = max(component.cell_count for component in components)
    histogram_fits = (
        DirichletHistogram(np.ones(bin_count)).condition_on(counts.reshape(bin_count, -1).sum(1))
        for bin_count in range(1, cell_count + 1)
        if not cell_count % bin_count
    )
    histogram, _ = max(histogram_fits, key=lambda fit: fit[1])
    mode = list(priors)[weights.argmax()]
    suffix = "" if prior in priors else f"; most probably {format_prior(mode)}"
    return DensityFit(
        ConjugateDensity(components, weights[indices], histogram, derive_seed(rng)),
        ReportEntry(
            "prior", f"Prior: {format_prior(prior)}{suffix}. The posterior is exact.", mode
        ),
    )


def _compute_beta_mixture_quantile(
    weights: Floats, scales: Floats, a: Floats, b: Floats, q: float
) -> Floats:
    """Return, for each cell, the `q` quantile of a mixture of `scales` times Beta(`a`, `b`).

    `a` and `b` have shape (component_count, cell_count), and `scales` (component_count, 1).
    """
    is_constant = a > 1e31
    a, b = np.where(is_constant, 1, [a, b])
    quantiles = np.where(is_constant, 1, scales * betaincinv(a, b, q))

    def compute_residuals(densities: Floats, indices: Indices) -> tuple[Floats, Floats]:
        x = np.minimum(densities / scales, 1)
        alpha, beta = a[:, indices], b[:, indices]
        pdf = np.exp(xlogy(alpha - 1, x) + xlog1py(beta - 1, -x) - betaln(alpha, beta)) / scales
        cdf = np.where(is_constant[:, indices], densities >= 1, betainc(alpha, beta, x))
        slopes = weights @ np.where(is_constant[:, indices] | (x == 1), 0, pdf)
        return (weights @ cdf - q) / min(q, 1 - q), slopes / min(q, 1 - q)

    return solve_increasing(
        compute_residuals, quantiles.min(axis=0), quantiles.max(axis=0), weights @ quantiles
    )
