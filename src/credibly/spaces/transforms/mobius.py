"""Conformal maps of a product of spheres that magnify one region."""

from dataclasses import dataclass

import numpy as np

from credibly._core import Floats
from credibly.spaces.directional_mixture import DirectionalComponent
from credibly.spaces.transforms import Transform


@dataclass(frozen=True, eq=False)
class MobiusMap(Transform):
    """The Möbius map of embedded points that spreads `region` over a hemisphere."""

    region: DirectionalComponent

    def forward(self, vectors: Floats) -> Floats:
        return self._dilate(vectors, 2 / self.region.widths)

    def inverse(self, vectors: Floats) -> Floats:
        return self._dilate(vectors, (2 / self.region.widths) ** -1)

    def log_jacobian(self, vectors: Floats) -> Floats:
        return self.region.log_cauchy_pdf(self.region.compute_squared_distances(vectors))

    def _dilate(self, vectors: Floats, factors: Floats) -> Floats:
        center = self.region.center
        haversines = self.region.compute_squared_distances(vectors) / 4
        tangential = vectors - center + 2 * haversines[..., None] * center
        radial = 1 - haversines * (factors**2 + 1)
        mapped = factors[:, None] * tangential + radial[..., None] * center
        return np.asarray(mapped / np.sqrt(np.einsum("...i,...i", mapped, mapped))[..., None])
