"""Fit the coordinates of a domain to points that are concentrated in a small part of it."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly._core import Floats, InputError
from credibly.spaces.directional_mixture import fit_directional_mixture
from credibly.spaces.domain import Domain, QuadratureRule
from credibly.spaces.interval import Interval
from credibly.spaces.refined import LocallyRefinedSpace
from credibly.spaces.sphere_product import SphereProduct
from credibly.spaces.transforms.runs import RunTransform
from credibly.spaces.transforms.unit_interval import ArcsinhComponent, UnitIntervalTransform

MIN_NONUNIFORMITY = 0.3  # The Kolmogorov distance from uniform at which a transform is tried.
MIN_LOG_DENSITY_GAIN = 0.5  # The mean log density of the points, relative to uniform ones.
TRANSFORM_LOG_PENALTY = 2.0  # The log Bayes factor that a transform needs over linear coordinates.
MIN_COMPONENT_GAIN = 0.12
# A map as narrow as its points would make the prior three times as rough at their centre as at
# their edge.
WIDTH_FACTOR = 2.0


@dataclass(frozen=True)
class TransformedInterval(Interval):
    """An interval whose coordinate is a `transform` of the linear one."""

    transform: UnitIntervalTransform | RunTransform

    def from_base_coordinates(self, coordinates: Floats) -> Floats:
        return self.transform.forward(coordinates)

    def to_coordinates(self, values: Any, name: str) -> Floats:
        return self.transform.forward(super().to_coordinates(values, name))

    def from_coordinates(self, coordinates: Floats) -> NDArray[Any]:
        return super().from_coordinates(self.transform.inverse(coordinates))

    def get_quadrature_rule(self, node_count: int) -> QuadratureRule:
        return self.build_trapezoid_rule(np.linspace(0, 1, node_count + 1))


@dataclass(frozen=True)
class RunInterval(TransformedInterval):
    """An interval on which points were observed in runs that lie far apart."""

    transform: RunTransform

    transform_name = "runs"

    def describe_transform(self, user_domain: Domain) -> str:
        return f"x has {self.transform.run_count} separate runs, each fitted at its own scale."

    def get_chain_rule_factors(self, coordinates: Floats, order: int) -> dict[int, Floats]:
        slopes = np.exp(self.transform.log_jacobian(self.transform.inverse(coordinates)))
        return {order: (slopes / self.volume) ** order}


@dataclass(frozen=True)
class ArcsinhInterval(TransformedInterval):
    """An interval whose coordinate is logarithmic away from one point."""

    transform: UnitIntervalTransform  # With one component.

    transform_name = "arcsinh"

    @property
    def is_logarithmic(self) -> bool:  # type: ignore[override]
        is_near_low = self.transform.components[0].center < 0.5
        return is_near_low and not self.is_temporal and 0 < self.low < self.high / 100

    def describe_transform(self, user_domain: Domain) -> str:
        return "x spans several decades, and is fitted on a logarithmic scale."

    def get_chain_rule_factors(self, coordinates: Floats, order: int) -> dict[int, Floats]:
        if order > 2:
            raise InputError(
                f"order is {order}, but x was transformed for this fit, which leaves only two "
                "derivatives. Fit with prior=cr.priors.Series() to keep x linear."
            )
        linear = self.transform.inverse(coordinates)
        slope = np.exp(self.transform.log_jacobian(linear)) / self.volume
        _, center, width = self.transform.components[0]
        curvature = slope * (center - linear) / ((linear - center) ** 2 + width**2) / self.volume
        return {1: slope} if order == 1 else {2: slope**2, 1: curvature}


def adapt_domain(domain: Domain, coordinates: Floats, distinct: Floats) -> Domain | None:
    """Return `domain` with finer resolution where the points are, or `None` if that gains little.

    `coordinates` are in the order of the sort key, and `distinct` are the same without repeats.
    """
    if isinstance(domain, Interval):
        return fit_arcsinh(domain, coordinates)
    return refine_locally(domain, distinct, np.ones(len(distinct)))


def refine_locally(
    domain: Domain, coordinates: Floats, weights: Floats, fraction: float = 1.0
) -> Domain | None:
    """Return `domain` with a Möbius map for each cluster of weighted points, or `None`.

    The maps get `fraction` of the weight that their clusters have.
    """
    if not isinstance(domain, SphereProduct) or not len(weights):
        return None
    clusters, gain = fit_directional_mixture(
        domain.embed(coordinates), weights, heavy_tailed=True, min_gain=MIN_COMPONENT_GAIN
    )
    regions = [
        cluster._replace(
            widths=np.minimum(WIDTH_FACTOR * cluster.widths, 2), weight=fraction * cluster.weight
        )
        for cluster in clusters
    ]
    return LocallyRefinedSpace(domain, regions) if gain > MIN_LOG_DENSITY_GAIN else None


def find_runs(interval: Domain, distinct: Floats) -> RunInterval | None:
    """Return `interval` with short gaps between the runs of sorted coordinates, if any exist."""
    if not isinstance(interval, Interval) or interval.transform_name:
        return None
    transform = RunTransform.from_points(distinct)
    return RunInterval(interval.low, interval.high, transform) if transform else None


def fit_arcsinh(interval: Interval, coordinates: Floats) -> ArcsinhInterval | None:
    percentiles = coordinates[np.linspace(0, len(coordinates) - 1, 101).astype(np.intp)]

    def measure_nonuniformity(values: Floats) -> float:
        return float(np.abs(values - np.linspace(0, 1, len(values))).max())

    if (initial := measure_nonuniformity(percentiles)) < MIN_NONUNIFORMITY:
        return None
    centers, widths = percentiles[[0, 50, 100]].tolist(), (4.0 ** -np.arange(1, 21)).tolist()
    transforms = (
        UnitIntervalTransform((0, 1), (0, 1), components=(ArcsinhComponent(1, center, width),))
        for center, width in itertools.product(centers, widths)
    )
    best = min(transforms, key=lambda t: measure_nonuniformity(t.standardize(percentiles)))
    if measure_nonuniformity(best.standardize(percentiles)) >= initial / 1.5:
        return None
    return ArcsinhInterval(interval.low, interval.high, best)
