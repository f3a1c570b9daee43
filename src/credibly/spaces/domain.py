"""The interface of every domain on which a function or a density is defined."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from credibly._core import Floats, Indices, InputError, Mask, raise_for_invalid_rows


class QuadratureRule(NamedTuple):
    """The coordinates of the nodes, and their weights."""

    coordinates: Floats
    weights: Floats

    def rescale(self, source: Domain, target: Domain) -> QuadratureRule:
        """Convert the weights between two domains that differ only in units or resolution."""
        return self._replace(weights=self.weights * (target.volume / source.volume))


class PlotProjection(NamedTuple):
    """A projection to the plane of a space, or of the region that contains the data."""

    kind: Literal["polar", "raster", "network", "surface"]
    coordinates: Floats  # Where the function is evaluated.
    positions: Floats  # Where those points are drawn. A raster's have shape (rows, columns, 2).
    data: Floats  # Where the observations are drawn.
    labels: tuple[str, str] = ("", "")
    connectivity: Indices | None = None  # Edges, or triangles from back to front.
    aspect: float = 1.0


class Domain(ABC):
    """A set of points, and a map from the user's points to the *coordinates* that engines use.

    Coordinates have shape (point_count,) on an ordered domain, and (point_count, k) on any other.
    """

    # Whether the points have a linear order. Trends, serial correlation, binning and distribution
    # functions are defined only if they do.
    is_ordered: ClassVar[bool] = False
    is_logarithmic: ClassVar[bool] = False  # Whether a plot should have a logarithmic axis.
    is_refinable: ClassVar[bool] = False  # Whether it has Möbius maps, for `refine_locally`.
    is_locally_refined: ClassVar[bool] = False  # Whether it is a result of `refine_locally`.
    has_separate_axes: ClassVar[bool] = False  # Whether each axis has a length scale of its own.
    size: float = math.inf  # The number of linearly independent functions.
    max_basis_size: int = 2048  # Of a fit.
    transform_name: ClassVar[str | None] = None  # Of a transform that was fitted to the data.

    @property
    @abstractmethod
    def dimension(self) -> int: ...

    @property
    @abstractmethod
    def volume(self) -> float:
        """The total length, area or number of vertices."""

    @abstractmethod
    def to_coordinates(self, values: Any, name: str) -> Floats:
        """Return the coordinates of the points in the argument `name`, with NaN if missing."""

    @abstractmethod
    def from_coordinates(self, coordinates: Floats) -> NDArray[Any]:
        """Invert `to_coordinates`."""

    @abstractmethod
    def get_index_columns(self, points: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Return the points as the columns of a table."""

    @abstractmethod
    def get_quadrature_rule(self, node_count: int) -> QuadratureRule:
        """Return a rule with about `node_count` nodes, whose weights sum to `volume`."""

    @abstractmethod
    def get_sort_key(self, coordinates: Floats) -> Floats:
        """Return positions along a traversal of the domain, on which neighbours are mostly near."""

    def get_plot_projection(self, data: Floats) -> PlotProjection | None:
        """Return a projection for observations at the coordinates `data`; `None` for an axis."""
        return None

    def to_complete_coordinates(self, values: Any, name: str) -> Floats:
        """Return the coordinates of points, none of which may be missing."""
        coordinates = self.to_coordinates(values, name)
        is_missing = find_missing_points(coordinates)
        nans = np.broadcast_to(np.nan, len(is_missing))
        raise_for_invalid_rows(is_missing, nans, name, "not be missing", "Remove that row.")
        return coordinates

    def validate_points(self, values: Any, name: str) -> NDArray[Any]:
        """Return the points in the argument `name` in their canonical form."""
        return self.from_coordinates(self.to_complete_coordinates(values, name))

    def format_points(self, coordinates: Floats) -> list[str]:
        """Return the points as text, in the user's units."""
        columns = self.get_index_columns(self.from_coordinates(coordinates)).values()
        rows = zip(*columns, strict=True)
        texts = [", ".join(v if isinstance(v, str) else f"{v:.6g}" for v in row) for row in rows]
        return [f"({text})" if "," in text else text for text in texts]

    def describe_extent(self) -> str:
        """Return a phrase such as "on the sphere" or "from 0 to 1"."""
        return f"on {self}"

    def describe_transform(self, user_domain: Domain) -> str:
        """Return a sentence on the transform `transform_name`, in the units of `user_domain`."""
        return ""

    def standardize(self) -> Domain:
        """Return the same points with a geometry that does not depend on the user's units."""
        return self

    def from_base_coordinates(self, coordinates: Floats) -> Floats:
        """Convert the coordinates of the domain to which `adapt_domain` fitted this one."""
        return coordinates

    def compute_jacobian(self, coordinates: Floats) -> Floats:
        """Return the factor by which local refinement magnifies volumes. Its mean is 1."""
        return np.ones(len(coordinates))

    def sample_uniform(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw coordinates from the density proportional to `compute_jacobian`."""
        coordinates, weights = self.get_quadrature_rule(count)
        return rng.choice(coordinates, count, p=weights / weights.sum())

    def get_chain_rule_factors(self, coordinates: Floats, order: int) -> dict[int, Floats]:
        """Express a derivative in x as multiples of the derivatives in the coordinate, by order."""
        raise InputError(
            "derivative needs an interval, or a circle without local refinement. Fit an arc as an "
            "interval, or take differences of the draws."
        )


def find_missing_points(coordinates: Floats) -> Mask:
    """Return the mask of the points that have a NaN coordinate."""
    return np.isnan(coordinates if coordinates.ndim == 1 else coordinates.sum(axis=1))
