"""A parametric density with narrow clusters, which the prior on the log density then corrects.

It is the carrier of a specially designed exponential family (Efron and Tibshirani, 1996).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from credibly._core import Floats
from credibly.design.matrix import Trend
from credibly.design.smooth import VAGUE_PRIOR_SD
from credibly.spaces.directional_mixture import DirectionalComponent, fit_directional_mixture
from credibly.spaces.domain import Domain
from credibly.spaces.refined import LocallyRefinedSpace
from credibly.spaces.sphere_product import SphereProduct

MAX_CLUSTER_WIDTH = 0.3  # In radians. An unrefined basis resolves wider clusters with few terms.
WIDTH_FACTOR = 2.5  # The width of a cluster's Möbius map, over its own.


@dataclass(frozen=True, eq=False)
class CarrierDensity:
    """A mixture of von Mises–Fisher densities and the uniform one.

    As a basis, it is the scores of the components' weights, centres and widths. With unpenalised
    coefficients, those propagate the mixture's uncertainty to the posterior.
    """

    space: SphereProduct
    components: Sequence[DirectionalComponent]
    lattice_step: float  # Of rounded points; zero if they are not rounded.

    @classmethod
    def from_points(
        cls, space: SphereProduct, coordinates: Floats, counts: Floats, *, is_rounded: bool
    ) -> Self | None:
        """Fit the mixture to distinct, sorted points. Return `None` if no cluster is narrow."""
        vectors, step = space.embed(coordinates), 0.0
        if is_rounded:
            spacings = np.sqrt(np.sum(np.diff(vectors, axis=0) ** 2, axis=(1, 2)))
            step = float(np.quantile(spacings, 0.25))
        components, _ = fit_directional_mixture(
            vectors, counts, heavy_tailed=False, min_width=0.7 * step
        )
        has_cluster = any(c.widths.min() < MAX_CLUSTER_WIDTH for c in components)
        return cls(space, components, step) if has_cluster else None

    @property
    def trend(self) -> Trend:
        return Trend(self, sum(1 + component.center.size for component in self.components))

    def get_refinement_regions(self) -> list[DirectionalComponent]:
        regions = [
            c._replace(widths=np.clip(WIDTH_FACTOR * c.widths, 6 * self.lattice_step, 2))
            for c in self.components
        ]
        return [region for region in regions if region.widths.min() < 1.5]

    def refine_space(self) -> Domain:
        """Return the space with a Möbius map at each narrow component."""
        regions = self.get_refinement_regions()
        return LocallyRefinedSpace(self.space, regions) if regions else self.space

    def log_density(self, coordinates: Floats) -> Floats:
        """Return the log density relative to the uniform one."""
        return np.asarray(logsumexp(self._compute_log_terms(self.space.embed(coordinates)), axis=0))

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        vectors = self.space.embed(coordinates)
        responsibilities = softmax(self._compute_log_terms(vectors), axis=0)[:-1]
        scores = []
        for component, weight in zip(self.components, responsibilities, strict=True):
            tangents = np.linalg.svd(component.center[:, None])[2][:, 1:]
            offsets = np.einsum("ijk,jlk->jli", vectors, tangents / component.widths[:, None, None])
            squares = (component.compute_squared_distances(vectors) / component.widths**2).T
            scores += [
                weight,
                *(weight * offsets.reshape(-1, len(weight))),
                *(weight * squares / 4),
            ]
        # Each parameter is near its estimate, so an unpenalised coefficient's sd becomes 1.
        return np.asarray(np.array(scores).T / VAGUE_PRIOR_SD)

    def _compute_log_terms(self, vectors: Floats) -> Floats:
        log_terms = [
            math.log(c.weight) + c.log_vmf_pdf(c.compute_squared_distances(vectors))
            for c in self.components
        ]
        log_background = math.log1p(-sum(component.weight for component in self.components))
        return np.array([*log_terms, np.full(len(vectors), log_background)])
