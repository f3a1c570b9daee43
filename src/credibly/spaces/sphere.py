"""The unit sphere, and its real harmonics."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import roots_legendre

from credibly._core import (
    Floats,
    InputError,
    check_aligned,
    raise_for_invalid_rows,
    to_array,
    to_vector,
)
from credibly.spaces.domain import PlotProjection, QuadratureRule
from credibly.spaces.space import Eigenpairs, compute_z_order
from credibly.spaces.sphere_product import SphereProduct

MAX_DEGREE = 1000  # The recurrence's values stay below 10²¹⁰.
NORM_TOLERANCE = 1e-3  # Of a point's norm, which allows for rounding to three decimals.
FROM_DEGREES_HINT = "For longitude and latitude, use cr.spaces.Sphere.from_degrees(lon=, lat=)."


@dataclass(frozen=True)
class SphericalHarmonicBasis:
    """Column l² + l + m has degree l and order m: cosines for m ≥ 0, and sines for m < 0."""

    degree: int

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        """Return Qₗᵐ(z) (x + iy)ᵐ, where Q is the normalised Legendre function divided by sinᵐ θ.

        In this form nothing is singular at the poles, and Q does not underflow.
        """
        x, y, z = coordinates.T.copy()
        azimuthal = np.cumprod(np.broadcast_to(x + 1j * y, (self.degree, len(z))), axis=0)
        cosines, sines = math.sqrt(2) * azimuthal.real, math.sqrt(2) * azimuthal.imag
        values = np.empty(((self.degree + 1) ** 2, len(z)))
        current, previous = np.zeros((2, self.degree + 1, len(z)))
        values[0] = current[0] = sectoral = 1 / math.sqrt(4 * math.pi)
        for k in range(1, self.degree + 1):
            squares, center = np.arange(k)[:, None] ** 2, k * k + k
            previous[:k] *= -np.sqrt(((k - 1) ** 2 - squares) / abs(4 * (k - 1) ** 2 - 1))
            previous[:k] += z * current[:k]
            previous[:k] *= np.sqrt((4 * k * k - 1) / (k * k - squares))
            previous[k] = sectoral = sectoral * math.sqrt(1 + 0.5 / k)
            current, previous = previous, current
            values[center] = current[0]
            np.multiply(current[1 : k + 1], cosines[:k], out=values[center + 1 : center + k + 1])
            np.multiply(current[k:0:-1], sines[k - 1 :: -1], out=values[center - k : center])
        return values.T


@dataclass(frozen=True)
class Sphere(SphereProduct):
    """The unit sphere, of area 4π. A point is a unit vector (x, y, z), with z towards north."""

    def __str__(self) -> str:
        return "the sphere"

    @staticmethod
    def from_degrees(*, lon: ArrayLike, lat: ArrayLike) -> Floats:
        """Convert longitude, which may start at −180 or at 0, and latitude to unit vectors.

        Returns
        -------
        ndarray of shape (point_count, 3)
        """
        longitude, latitude = to_vector(lon, "lon"), to_vector(lat, "lat")
        check_aligned("lat", lat, "lon", lon)
        raise_for_invalid_rows(
            np.abs(latitude) > 90,
            latitude,
            "lat",
            "lie from −90 to 90",
            "Check that lon and lat are not swapped.",
        )
        raise_for_invalid_rows(
            np.abs(longitude) > 720,
            longitude,
            "lon",
            "be in degrees",
            "Replace missing-value codes by NaN.",
        )
        # Rounding to a tenth of a millimetre on Earth makes both conventions give the same bits.
        longitude = np.radians(np.round(longitude % 360, 9) % 360)
        ring_radius = np.sin(np.radians(90 - np.abs(latitude)))
        return np.column_stack(
            [
                ring_radius * np.cos(longitude),
                ring_radius * np.sin(longitude),
                np.sin(np.radians(latitude)),
            ]
        )

    @staticmethod
    def to_degrees(points: ArrayLike) -> tuple[Floats, Floats]:
        """Convert unit vectors to degrees.

        Returns
        -------
        lon, lat : ndarray of shape (point_count,)
            Longitude runs from −180 to 180.
        """
        x, y, z = Sphere().to_coordinates(points, "points").T
        return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))

    dimension = 2

    volume = 4 * math.pi

    def to_coordinates(self, values: Any, name: str) -> Floats:
        if (rows := np.atleast_2d(to_array(values))).shape[1:] != (3,):
            raise InputError(
                f"{name} must have a unit vector (x, y, z) in each row, but its shape is "
                f"{np.shape(values)}. {FROM_DEGREES_HINT}"
            )
        vectors = np.column_stack([to_vector(column, name) for column in rows.T])
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        rule, hint = "have rows of length 1", f"Divide each by its length. {FROM_DEGREES_HINT}"
        raise_for_invalid_rows(np.abs(lengths - 1) > NORM_TOLERANCE, lengths, name, rule, hint)
        vectors /= lengths[:, None]
        return vectors

    def from_coordinates(self, coordinates: Floats) -> NDArray[Any]:
        return coordinates.copy()

    def get_index_columns(self, points: NDArray[Any]) -> dict[str, NDArray[Any]]:
        return dict(zip(("lon", "lat"), self.to_degrees(points), strict=True))

    def get_eigenpairs(self, basis_size: int) -> Eigenpairs:
        if (degree := self.get_polynomial_degrees(basis_size)[0]) > MAX_DEGREE:
            raise InputError(
                f"{basis_size:,} harmonics exceed the limit, degree {MAX_DEGREE:,}. Request fewer."
            )
        degrees = np.arange(degree + 1)
        return Eigenpairs(
            np.repeat(degrees * (degrees + 1.0), 2 * degrees + 1), SphericalHarmonicBasis(degree)
        )

    def get_polynomial_degrees(self, basis_size: int) -> list[int]:
        return [math.isqrt(basis_size - 1)] * 2

    def approximate_eigenvalues(self, counts: Floats) -> Floats:
        return counts - 1 / 3

    def get_quadrature_rule(self, node_count: int) -> QuadratureRule:
        """Return the Gauss–Legendre rule in z, on rings of twice as many equally spaced points."""
        ring_count = math.isqrt(node_count // 2) + 1
        heights, weights = roots_legendre(ring_count)
        grid = np.meshgrid(
            np.arccos(heights), np.arange(2 * ring_count) * math.pi / ring_count, indexing="ij"
        )
        nodes = self.from_angles(np.stack(grid, axis=-1).reshape(-1, 2))
        return QuadratureRule(nodes, np.repeat(weights * math.pi / ring_count, 2 * ring_count))

    def get_sort_key(self, coordinates: Floats) -> Floats:
        x, y, z = coordinates.T
        return compute_z_order(np.array([(z + 1) / 2, np.arctan2(y, x) / (2 * math.pi) + 0.5]).T)

    def embed(self, coordinates: Floats) -> Floats:
        return coordinates[:, None]

    def from_embedded(self, vectors: Floats) -> Floats:
        return vectors[:, 0]

    def to_angles(self, coordinates: Floats) -> Floats:
        x, y, z = coordinates.T
        return np.column_stack([np.arctan2(np.sqrt(x * x + y * y), z), np.arctan2(y, x)])

    def from_angles(self, angles: Floats) -> Floats:
        colatitude, longitude = angles.T
        ring_radius = np.sin(colatitude)
        return np.column_stack(
            [ring_radius * np.cos(longitude), ring_radius * np.sin(longitude), np.cos(colatitude)]
        )

    def get_plot_projection(self, data: Floats) -> PlotProjection:
        """Project to longitude and latitude, cropped to the data if they occupy a small region."""
        lon, lat = self.to_degrees(data)
        box = np.array([[-180.0, -90], [180, 90]])
        if len(lon) > 1:
            ordered = np.sort(lon)
            gaps = np.diff(ordered, append=ordered[0] + 360)
            west = ordered[(gaps.argmax() + 1) % len(lon)]
            spans = np.array([360 - gaps.max(), np.ptp(lat)])
            ring_radius = max(math.cos(math.radians(np.abs(lat).min())), 0.01)
            margin = max(spans[0] * ring_radius / 12, spans[1] / 12, 1e-6)
            if spans[0] < 240:
                lon = west + (lon - west) % 360
                box[:, 0] = (
                    west - min(margin / ring_radius, 30),
                    west + spans[0] + min(margin / ring_radius, 30),
                )
            if spans[1] < 120:
                box[:, 1] = np.clip([lat.min() - margin, lat.max() + margin], -90, 90)
        sides = np.ptp(box, axis=0)
        counts = np.clip(80 * (sides / sides[::-1]) ** 0.5, 30, 180).astype(int)
        # Add grid lines at the data's quantiles, so that a tight cluster is resolved.
        quantile_lines = (
            np.quantile(v, np.linspace(0, 1, 33)) if len(v) else v for v in (lon, lat)
        )
        lines = map(
            np.union1d, map(np.linspace, *box, counts, strict=False), quantile_lines, strict=False
        )
        positions = np.stack(np.meshgrid(*lines), axis=-1)
        points = self.from_degrees(lon=positions[..., 0].ravel(), lat=positions[..., 1].ravel())
        aspect = 1 / max(math.cos(math.radians(box[:, 1].mean())), 0.2)
        labels = ("longitude", "latitude")
        return PlotProjection(
            "raster", points, positions, np.column_stack([lon, lat]), labels, None, aspect
        )
