"""Find clusters on a product of spheres, by fitting a mixture with a uniform background."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.special import i0e

from credibly._core import Floats

MAX_POINT_COUNT = 6000  # Larger samples are thinned.
MIN_COMPONENT_WEIGHT = 8
MAX_COMPONENT_COUNT, TYPICAL_COMPONENT_COUNT = 40, 12
# Beyond the typical count, only a separate cluster gains enough.
MIN_SEPARATED_GAIN = 0.05


class DirectionalComponent(NamedTuple):
    """A cluster: its embedded centre, its width in radians on each factor, and its weight."""

    center: Floats
    widths: Floats
    weight: float

    def compute_squared_distances(self, vectors: Floats) -> Floats:
        """Return the squared chord distances from the centre, on each factor."""
        offsets = vectors - self.center
        return np.asarray(np.einsum("...i,...i", offsets, offsets))

    def log_cauchy_pdf(self, squares: Floats) -> Floats:
        """Return the log spherical Cauchy density over the uniform, at squared distances."""
        factors = 2 / self.widths
        log_factors = np.log(factors / (1 + (factors**2 - 1) * squares / 4))
        return np.asarray((self.center.shape[1] - 1) * log_factors.sum(axis=-1))

    def log_vmf_pdf(self, squares: Floats) -> Floats:
        """Return the log von Mises–Fisher density over the uniform, at squared distances."""
        kappas = self.widths**-2
        means = i0e(kappas) if self.center.shape[1] == 2 else -np.expm1(-2 * kappas) / (2 * kappas)
        return np.asarray(-squares @ kappas / 2 - math.fsum(np.log(means)))


def fit_directional_mixture(
    vectors: Floats,
    weights: Floats,
    *,
    heavy_tailed: bool,
    min_gain: float = 0.0,
    min_width: float = 0.0,
) -> tuple[list[DirectionalComponent], float]:
    """Return the components, and the mean log density of the mixture at the points.

    Components are added while each raises that mean by `min_gain`. They are von Mises–Fisher or, if
    `heavy_tailed`, spherical Cauchy. The embedded `vectors` must be distinct and in the order of
    the sort key, so that consecutive ones are close together.
    """
    n = float(weights.sum())
    log_kernel = (
        DirectionalComponent.log_cauchy_pdf if heavy_tailed else DirectionalComponent.log_vmf_pdf
    )
    vectors, weights = _thin_points(vectors, weights)
    steps = np.sqrt(np.sum(np.diff(vectors, axis=0) ** 2, axis=(1, 2)))
    # A component narrower than the closest spacings would be one repeated point.
    min_width = max(float(np.quantile(steps, 0.002)) if len(steps) else 1.0, min_width, 1e-7)
    components = list[DirectionalComponent]()
    mixture_density = np.ones(len(vectors))
    gain = 0.0
    # Schwarz's penalty for a component's weight, centre and widths.
    min_gain = max(min_gain, (1 + vectors[0].size) / 2 * math.log(n + 1) / min(n, MAX_POINT_COUNT))
    while len(components) < MAX_COMPONENT_COUNT and (
        proposals := _propose_components(vectors, weights, mixture_density, min_width)
    ):
        densities = np.exp(
            [
                log_kernel(component, component.compute_squared_distances(vectors))
                for component in proposals
            ]
        )
        proposal_weights = np.array([component.weight for component in proposals])[:, None]
        best = proposals[
            int((np.log1p(proposal_weights * (densities / mixture_density - 1)) @ weights).argmax())
        ]
        rescaled = [
            component._replace(weight=component.weight * (1 - best.weight))
            for component in components
        ]
        extended, extended_density = _run_em(
            [*rescaled, best], vectors, weights, min_width, heavy_tailed=heavy_tailed
        )
        if (extended_gain := float(np.log(extended_density) @ weights) / n) < gain + max(
            min_gain, MIN_SEPARATED_GAIN * (len(components) >= TYPICAL_COMPONENT_COUNT)
        ):
            break
        components = extended
        mixture_density = extended_density
        gain = extended_gain
    return components, gain


def _run_em(
    components: Sequence[DirectionalComponent],
    vectors: Floats,
    weights: Floats,
    min_width: float,
    *,
    heavy_tailed: bool,
) -> tuple[list[DirectionalComponent], Floats]:
    """Return the components after expectation maximisation, and their density at the points."""
    log_kernel = (
        DirectionalComponent.log_cauchy_pdf if heavy_tailed else DirectionalComponent.log_vmf_pdf
    )
    components = list(components)
    n = float(weights.sum())
    d = vectors.shape[2] - 1
    previous_log_likelihood = -np.inf
    for step in range(40):
        squares = [component.compute_squared_distances(vectors) for component in components]
        densities = np.exp(
            [
                log_kernel(component, distances)
                for component, distances in zip(components, squares, strict=True)
            ]
        )
        densities *= np.array([component.weight for component in components])[:, None]
        mixture_density = densities.sum(axis=0) + (
            1 - sum(component.weight for component in components)
        )
        if (
            step == 39
            or (log_likelihood := np.log(mixture_density) @ weights)
            < previous_log_likelihood + 0.3 + 1e-5 * n
        ):
            break
        previous_log_likelihood = log_likelihood
        previous = components
        components = []
        for component, distances, responsibilities in zip(
            previous, squares, densities * (weights / mixture_density), strict=True
        ):
            total = float(responsibilities.sum()) + 1e-9
            # Under heavy tails a distant point has less weight, as in Student's t.
            point_weights = responsibilities[:, None] * (
                2 / (1 + distances / component.widths**2)
                if heavy_tailed
                else np.ones(distances.shape)
            )
            center = np.einsum("ij,ijk->jk", point_weights, vectors) + 1e-9 * component.center
            center /= np.linalg.norm(center, axis=1)[:, None]
            variances = (point_weights * distances).sum(axis=0) / (
                point_weights.sum(axis=0) if heavy_tailed else d * total
            )
            widths = (
                component.widths
                if total < MIN_COMPONENT_WEIGHT
                else np.clip(np.sqrt(variances), min_width, 2)
            )
            components.append(DirectionalComponent(center, widths, total / (n + 1)))
    return components, mixture_density


def _thin_points(vectors: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return a subsample evenly spaced in the sort order, with the same total weight."""
    if len(vectors) <= MAX_POINT_COUNT:
        return vectors, weights
    totals = weights.cumsum()
    selected = totals.searchsorted(
        (np.arange(MAX_POINT_COUNT) + 0.5) / MAX_POINT_COUNT * totals[-1]
    )
    rows, counts = np.unique(selected, return_counts=True)
    return vectors[rows], counts * totals[-1] / MAX_POINT_COUNT


def _propose_components(
    vectors: Floats, weights: Floats, mixture_density: Floats, min_width: float
) -> list[DirectionalComponent]:
    """For runs of several lengths, return the few that are densest relative to the fit."""
    n = float(weights.sum())
    d = vectors.shape[2] - 1
    proposals = list[DirectionalComponent]()
    run_length = len(vectors)
    while (
        run_length >= 2
        and run_length * n / len(vectors) >= MIN_COMPONENT_WEIGHT
        and len(proposals) < 24
    ):
        rows = np.arange(0, len(vectors) - run_length + 1, run_length // 2)[:, None] + np.arange(
            run_length
        )
        centers = vectors[rows].sum(axis=1) + 1e-12
        centers /= np.linalg.norm(centers, axis=2)[..., None]
        squares = np.median(np.sum((vectors[rows] - centers[:, None]) ** 2, axis=3), axis=1)
        widths = np.clip(np.sqrt(squares / (d - 0.55)), min_width, 2)
        proposal_weights = np.minimum(weights[rows].sum(axis=1) / n, 0.9)
        excess = (
            np.log(proposal_weights)
            - d * np.log(widths).sum(axis=1)
            - np.log(mixture_density[rows]).mean(axis=1)
        )
        proposals += [
            DirectionalComponent(centers[k], widths[k], float(proposal_weights[k]))
            for k in np.argsort(-excess)[:4]
        ]
        run_length //= 3
    return proposals
