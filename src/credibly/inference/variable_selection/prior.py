"""The prior that the moves target, and its density ratio to the specified prior."""

import math

import numpy as np

from credibly._core import Floats, Indices
from credibly.priors import Law
from credibly.priors.sizes import log_choose, log_sum_exp

# Of a size's log probability, below the unimodal hull. The moves would not cross a deeper minimum.
MAX_LOG_PRIOR_GAP = 3.0
SCALE_GRID_SIZE = 8


class WorkingPrior:
    """An approximation to the prior, with a normal scale mixture as slab and no gaps in the sizes.

    In every method, `thetas` has shape (chain_count, column_count), and `scales`, the slab scale
    of each chain, has shape (chain_count,).
    """

    def __init__(self, slab: Law, log_weights: Floats, column_scale: float) -> None:
        self.fixed_scale, self._column_scale = slab.scale, column_scale
        self._unit_slab = slab.with_scale(1)
        mixture = self._unit_slab.to_scale_mixture()
        assert mixture
        self._mixture = mixture
        log_counts = log_choose(len(log_weights) - 1)
        log_pmf = log_weights + log_counts
        hull = np.minimum(
            np.maximum.accumulate(log_pmf), np.maximum.accumulate(log_pmf[::-1])[::-1]
        )
        is_floored = log_pmf < hull - MAX_LOG_PRIOR_GAP
        self.log_weights = np.where(is_floored, hull - MAX_LOG_PRIOR_GAP - log_counts, log_weights)
        self._log_size_ratios = np.subtract(
            log_weights, self.log_weights, out=np.zeros(len(log_weights)), where=is_floored
        )
        self.is_exact = mixture == self._unit_slab and not is_floored.any()

    def sample_conditional_variances(
        self, thetas: Floats, scales: Floats, rng: np.random.Generator
    ) -> Floats:
        """Draw the latent variances given `thetas`. They are zero where `thetas` is zero."""
        variances = np.zeros(thetas.shape)
        chains, columns = np.nonzero(thetas)
        draws = self._mixture.sample_posterior_variances(
            thetas[chains, columns] / scales[chains], rng
        )
        variances[chains, columns] = scales[chains] ** 2 * draws + 1e-300
        return variances

    def sample_variances(self, count: int, scales: Floats, rng: np.random.Generator) -> Floats:
        """Draw latent variances from their prior, with shape (chain_count, `count`)."""
        return (
            scales[:, None] ** 2 * self._mixture.sample_variances((len(scales), count), rng)
            + 1e-300
        )

    def compute_log_ratios(self, thetas: Floats, scales: Floats) -> Floats:
        """Return for each chain the log density ratio of the specified prior to this one."""
        chains, columns = np.nonzero(thetas)
        values = thetas[chains, columns] / scales[chains]
        log_ratios = self._unit_slab.log_pdf(values) - self._mixture.log_pdf(values)
        return np.asarray(
            np.bincount(chains, log_ratios, len(scales))
            + self._log_size_ratios[np.bincount(chains, minlength=len(scales))]
        )

    def log_slab_pdf(self, values: Floats) -> float:
        """Return the log prior density of one support's θ, with an unknown scale integrated out."""
        if scale := self.fixed_scale:
            return float(np.sum(self._unit_slab.log_pdf(values / scale) - math.log(scale)))
        if not values.any():
            return 0.0
        step = 0.5 / math.sqrt(len(values))
        scales = np.abs(values).mean() * np.exp(np.arange(-5, 3, step))
        log_pdfs = self._unit_slab.log_pdf(values[:, None] / scales).sum(axis=0)
        return log_sum_exp(log_pdfs + self._log_scale_pdf(scales, len(values))) + math.log(step)

    def _log_scale_pdf(self, scales: Floats, sizes: Indices | int) -> Floats:
        """Return the log prior density of log(scale), minus size × log(scale).

        s = scale × `column_scale` has the density (1 + s)⁻².
        """
        s = scales * self._column_scale
        return np.asarray(np.log(s) - 2 * np.log1p(s) - sizes * np.log(scales))

    def update_scales(self, thetas: Floats, scales: Floats, rng: np.random.Generator) -> Floats:
        """Return `scales` after a Gibbs step on a random grid through each, unless it is fixed."""
        if self.fixed_scale:
            return scales
        chains, columns = np.nonzero(thetas)
        sizes = np.bincount(chains, minlength=len(scales))[:, None]
        offsets = np.arange(SCALE_GRID_SIZE) - rng.integers(SCALE_GRID_SIZE, size=sizes.shape)
        grid = scales[:, None] * np.exp(offsets * rng.uniform(0.5, 1) / np.sqrt(sizes + 0.5))
        log_pdfs = self._log_scale_pdf(grid, sizes)
        np.add.at(
            log_pdfs, chains, self._unit_slab.log_pdf(thetas[chains, columns, None] / grid[chains])
        )
        indices = (log_pdfs + rng.gumbel(size=grid.shape)).argmax(axis=1)
        return np.asarray(grid[np.arange(len(scales)), indices])
