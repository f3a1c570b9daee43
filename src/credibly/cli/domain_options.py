"""The options that select a function's domain: the real line, the plane, a circle or the sphere."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray
lazy import pandas as pd

import credibly as cr
from credibly._core import check_number
from credibly.spaces import Circle, Space, Sphere
lazy from credibly.cli.tables.table import InputTable


@dataclass(frozen=True)
class DomainOptions:
    """The domain, and the input columns that hold its coordinates.

    Attributes
    ----------
    columns
        The column names, keyed by the argument names that the library's errors use.
    space
        The circle or the sphere, or `None` for the real line or the plane.
    """

    columns: dict[str, str]
    space: Space | None

    @classmethod
    def from_arguments(
        cls,
        option: str,
        column: str | None,
        lon: str | None,
        lat: str | None,
        period: float | None,
        x2: str | None = None,
    ) -> DomainOptions:
        """Validate the options. `option` is the name of the one whose value is `column`."""
        if x2:
            if column is None or lon or lat or period is not None:
                raise cr.InputError(f"--x2 needs {option}, and none of --lon, --lat and --period.")
            return cls({"x1": column, "x2": x2}, None)
        if lon and lat and column is None and period is None:
            return cls({"lon": lon, "lat": lat}, Sphere())
        if column is None or lon or lat:
            raise cr.InputError(
                f"Pass {option}, with --period if it is an angle or a time of day; or pass --lon "
                f"and --lat, with neither {option} nor --period."
            )
        return cls(
            {"x": column}, None if period is None else Circle(check_number(period, "--period"))
        )

    def parse_points(self, table: InputTable) -> Any:
        """Return the points: a named Series, a frame of two columns, or unit vectors."""
        values = {key: table.parse_numbers(name) for key, name in self.columns.items()}
        if "x2" in values:
            return pd.concat(values.values(), axis=1)
        return values["x"] if "x" in values else Sphere.from_degrees(**values)

    def evaluate_on_grid(
        self, posterior: cr.FunctionPosterior, level: float
    ) -> dict[str, NDArray[Any]]:
        """Return the grid coordinates, named after the input columns, and the result columns."""
        results = posterior.columns(level=level)
        names = (f"{name}_input" if name in results else name for name in self.columns.values())
        return dict(zip(names, posterior.get_index_columns().values(), strict=True)) | results
