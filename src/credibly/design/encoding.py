"""Encode a DataFrame or a matrix as a design matrix, in the same way for new rows."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
lazy import pandas as pd

from credibly._core import (
    MAX_OUTPUT_SIZE,
    Floats,
    Indices,
    InputError,
    Mask,
    RowError,
    format_list,
    to_vector,
)
from credibly._core.dataframes import get_levels, to_dataframe
from credibly._core.matrices import Matrix, to_matrix
lazy from credibly.design.formula import MAX_COLUMN_COUNT, FittedFormula

type OptionalFormula = FittedFormula | None  # An alias, so that formulaic loads only if it is used.


@dataclass(frozen=True, eq=False)
class DesignEncoder:
    """The columns of the data, the levels of the categorical ones, and an optional formula.

    Without a formula each numeric column is kept, and each categorical one becomes indicators of
    all its levels but the first.
    """

    input_names: list[Any]  # Or the positions of the columns of a matrix.
    has_names: bool = False
    levels: dict[Hashable, list[Any]] = field(default_factory=dict)
    identifiers: tuple[Hashable, ...] = ()  # Text columns that differ in every row; not encoded.
    formula: OptionalFormula = None

    @classmethod
    def from_data(cls, values: Any, rows: Mask | None = None) -> tuple[Self, Matrix]:
        """Return the encoder and the design of a matrix, or of the `rows` of a DataFrame."""
        if (frame := to_dataframe(values)) is None:
            matrix = to_matrix(values, "X")
            return cls(list(range(matrix.shape[1]))), matrix
        frame = frame if rows is None else frame[rows]
        encoder = cls._from_dataframe(frame)
        return encoder, encoder.encode(frame)

    @classmethod
    def from_formula(cls, formula: Any, frame: pd.DataFrame) -> tuple[Self, Floats]:
        """Return the encoder and the design of a parsed formula, on complete rows."""
        encoder = cls._from_dataframe(frame)
        for name, levels in encoder.levels.items():
            if len(levels) > MAX_COLUMN_COUNT or name in encoder.identifiers:
                raise InputError(
                    f"Column {name!r} has {len(levels):,} levels, like an identifier. Omit it."
                )
            if len(levels) == 1:
                raise InputError(f"Column {name!r} is {levels[0]!r} in every row. Omit it.")
        fitted_formula, design = FittedFormula.from_data(formula, encoder._convert_types(frame))
        return replace(encoder, formula=fitted_formula), design

    @classmethod
    def _from_dataframe(cls, frame: pd.DataFrame) -> Self:
        if len(duplicates := frame.columns[frame.columns.duplicated()]):
            raise InputError(f"Several columns are called {duplicates[0]!r}. Rename all but one.")
        nonnumeric = (name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf")
        levels = {name: values for name in nonnumeric if (values := get_levels(frame[name]))}
        identifiers = [name for name in levels if 2 < len(levels[name]) == frame[name].count()]
        return cls(list(frame.columns), True, levels, tuple(identifiers))

    @cached_property
    def names(self) -> list[Any]:
        """The names of the columns of the design."""
        if self.formula:
            return self.formula.names
        return [name for column in self.input_names for name in self._get_output_names(column)]

    def find_columns(self, requested: Any) -> Indices:
        """Return the design columns that encode one or more input columns, by name or position."""
        is_single = isinstance(requested, str) or not isinstance(requested, Iterable)
        indices = {name: index for index, name in enumerate(self.names)}
        columns = list[int]()
        for key in [requested] if is_single else requested:
            if isinstance(key, bool | np.bool_):
                raise TypeError("Pass columns by name or position. For a mask, use np.flatnonzero.")
            count = len(self.input_names)
            if key not in indices and isinstance(key, Integral) and -count <= int(key) < count:
                key = self.input_names[int(key)]
            if not set(names := self._get_output_names(key)) <= indices.keys():
                raise InputError(
                    f"There is no column {key!r}. The columns are {format_list(self.input_names)}."
                )
            columns += [indices[name] for name in names]
        return np.unique(np.array(columns, np.intp))

    def encode(self, values: Any) -> Matrix:
        """Return the design of new rows. A DataFrame is matched by name, a matrix by position."""
        frame = to_dataframe(values) if self.has_names else None
        if frame is None:
            return self._check_matrix(values)
        used = [name for name in self.input_names if name not in self.identifiers]
        if self.formula:
            if missing := [name for name in used if name not in frame or frame[name].isna().any()]:
                raise InputError(f"row needs a value for {format_list(missing)}.")
            return self.formula.evaluate(self._convert_types(frame))
        self._check_names(frame, used)
        if not self.levels and all(dtype.kind in "biuf" for dtype in frame.dtypes):
            return to_matrix(frame[used].to_numpy(np.float64, na_value=np.nan), "X")
        blocks = [np.empty((len(frame), 0)), *(self._encode_column(frame[name]) for name in used)]
        return to_matrix(np.column_stack(blocks), "X")

    def _check_matrix(self, values: Any) -> Matrix:
        matrix = to_matrix(values, "X")
        if np.ndim(values) == 1 and len(self.names) > 1:
            matrix = matrix.T
        if matrix.shape[1] != len(self.names):
            raise InputError(
                f"X has {matrix.shape[1]:,} columns, but the fit had {len(self.names):,}. Pass the "
                "same columns."
            )
        return matrix

    def _check_names(self, frame: pd.DataFrame, used: list[Any]) -> None:
        known = set(self.input_names)
        mismatches = {
            "lacks": [name for name in used if name not in frame.columns],
            "adds": [name for name in frame.columns if name not in known],
            "repeats": list(frame.columns[frame.columns.duplicated()]),
        }
        if clauses := [
            f"{verb} {format_list(names)}" for verb, names in mismatches.items() if names
        ]:
            raise InputError(f"X must have the columns of the fit, but it {' and '.join(clauses)}.")

    def _get_output_names(self, name: Hashable) -> list[Any]:
        if name in self.identifiers:
            return []
        if len(self.levels.get(name, ())) < 2:
            return [name]
        return [f"{name}[{level}]" for level in self.levels[name][1:]]

    def _convert_types(self, frame: pd.DataFrame) -> pd.DataFrame:
        columns = {name: self._convert_column(frame[name]) for name in self.input_names}
        return pd.DataFrame(columns, range(len(frame)), copy=False)

    def _convert_column(self, column: pd.Series) -> Any:
        """Return the column as floats, or as a `Categorical` with the levels of the fit."""
        if (levels := self.levels.get(column.name)) is None:
            return to_vector(column, f"Column {column.name!r}")
        codes = pd.Index(levels).get_indexer(pd.Index(column))
        if (is_unseen := (codes < 0) & column.notna().to_numpy()).any():
            row = int(is_unseen.argmax())
            rule, hint = f"be one of {format_list(levels)}", "The fit saw no other level."
            raise RowError(f"Column {column.name!r}", rule, row, column.iloc[row], hint)
        return pd.Categorical.from_codes(codes, pd.Index(levels))

    def _encode_column(self, column: pd.Series) -> Any:
        values = self._convert_column(column)
        if not isinstance(values, pd.Categorical):
            return values
        if (level_count := len(values.categories)) * len(column) > MAX_OUTPUT_SIZE:
            raise InputError(
                f"Column {column.name!r} has {level_count:,} levels, too many to encode for "
                f"{len(column):,} rows. Omit it, or pass a sparse matrix."
            )
        codes = values.codes[:, None]
        return np.where(codes < 0, np.nan, codes == np.arange(1, max(level_count, 2)))
