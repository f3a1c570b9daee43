"""Export of draws to xarray, in the layout that ArviZ reads."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd
lazy import xarray as xr


def to_dataset(
    name: str, values: NDArray[Any], chain_count: int, dimensions: Mapping[str, Any]
) -> xr.Dataset:
    """Arrange the draws in the rows of `values` by chain and draw.

    Row i must be from chain i modulo `chain_count`, as `select_rows` arranges. ArviZ needs chains
    of equal length, so if `chain_count` does not divide the rows, chains are joined end to end.
    """
    output_count = math.gcd(len(values), chain_count)
    chains = np.arange(len(values)) % chain_count
    rows = np.lexsort((chains, chains % output_count)).reshape(output_count, -1)
    coordinates = {"chain": np.arange(output_count), "draw": np.arange(rows.shape[1]), **dimensions}
    return xr.Dataset({name: (tuple(coordinates), values[rows])}, coordinates)


def to_xarray_coordinate(index: pd.Index[Any]) -> NDArray[Any]:
    """Return the labels as distinct scalars, which ArviZ needs in order to look them up."""
    if index.nlevels > 1:
        index = pd.Index([", ".join(map(str, label)) for label in index])
    if not index.is_unique:
        repeats = index.to_series().groupby(index.factorize()[0]).cumcount()
        index = pd.Index(
            [f"{x} ({k + 1})" if k else str(x) for x, k in zip(index, repeats, strict=True)]
        )
    return index.to_numpy()
