"""The input table: column lookup, and conversion of the columns in use to numbers or dates."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import pandas as pd
import pyarrow as pa

from credibly._core import Floats, InputError, RowError
from credibly.cli.options import CommonOptions
from credibly.cli.tables import dates
from credibly.cli.tables.column import (
    Column,
    build_missing_column_error,
    match_columns,
    normalize_name,
)
from credibly.cli.tables.numbers import NumberParser
from credibly.cli.tables.summary_rows import check_closing_rows


@dataclass(frozen=True, eq=False)
class InputTable:
    """The columns of an input file. Only those passed to `use_columns` are ever parsed.

    Attributes
    ----------
    is_semicolon_delimited
        Whether the delimiter is a semicolon. Such files often use a point as thousands separator.
    parsers
        A parser for each column in use, by index.
    """

    columns: Sequence[Column]
    options: CommonOptions
    is_semicolon_delimited: bool = False
    parsers: Mapping[int, NumberParser] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.columns[0].values)

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def use_columns(self, indices: Iterable[int]) -> Self:
        """Return the table with `indices` also in use. Raise if it ends in a summary row."""
        parsers = {index: NumberParser(self.columns[index]) for index in indices}
        table = replace(self, parsers=parsers | dict(self.parsers))
        if not self.options.keep_totals:
            check_closing_rows(self.columns, table._numbers)
        return table

    def get_numbers(self, index: int) -> Floats:
        """Return a column in use as floats, with NaN for missing values and 1 for yes."""
        if index in self._numbers:
            return self._numbers[index]
        parser = self.parsers[index]
        if (booleans := parser.parse_booleans()) is not None:
            return booleans
        if (separator := self._infer_decimal_separator(parser)) is None:
            raise parser.column.build_cell_error(
                parser.separator_index or 0,
                "which could have a decimal or a thousands separator. Pass --decimal point or "
                "--decimal comma.",
            )
        raise parser.column.build_cell_error(
            int(parser.find_invalid_cells(separator).argmax()),
            f"which is not a number. Write it with a decimal {separator} and no units, or delete "
            "the row.",
        )

    def parse_numbers(self, name: str) -> pd.Series:
        """Return `get_numbers` as a Series named `name`, which a fit uses as an axis label."""
        return pd.Series(self.get_numbers(self.get_index(name)), name=name)

    def parse_numbers_or_dates(self, name: str, date_format: str | None) -> pd.Series:
        """Return the column `name` as floats or dates. `date_format` is the value of --dates."""
        dates.check_date_format(date_format)
        parser = self.parsers[index := self.get_index(name)]
        column, data_type = parser.column, parser.column.values.type
        values: pd.Series | None
        if getattr(data_type, "extension_name", None) == "pandas.period":
            values = column.values.to_pandas().dt.to_timestamp()
        elif pa.types.is_timestamp(data_type) or pa.types.is_date(data_type):
            unit = getattr(data_type, "unit", "us")
            values = column.values.cast(pa.timestamp(unit)).to_pandas()
        elif date_format == "none":
            values = None
        elif date_format == "excel":
            values = dates.convert_excel_serials(column, self.get_numbers(index))
        elif date_format and "%" in date_format:
            values = dates.parse_formatted_dates(column, date_format)
        elif parser.is_majority_numeric():
            values = dates.parse_compact_dates(column)
        else:
            values = dates.parse_dates(column, date_format)
        return self.parse_numbers(name) if values is None else values.rename(name)

    def export_columns(self) -> Iterator[Column]:
        """Yield every column unchanged, except that text that was parsed as numbers is numbers."""
        for index, column in enumerate(self.columns):
            if index in self._numbers and column.has_text:
                numbers = pa.array(self._numbers[index], from_pandas=True)
                column = Column(column.name, numbers, column.row_numbers)
            yield column

    @contextmanager
    def translate_row_errors(self, columns: Mapping[str, str]) -> Iterator[None]:
        """Convert a `RowError` to an error with the file's column name and row number.

        `columns` maps the library's argument names to column names.
        """
        try:
            yield
        except RowError as error:
            name = columns.get(error.argument)
            subject = error.argument if name is None else f"Column {name!r}"
            message = error.describe(subject, f"row {self.columns[0].row_numbers[error.row]}")
            raise InputError(message) from None

    def get_indices(self, arguments: Sequence[str]) -> list[int]:
        """Return the column indices for `arguments`, which are as for `match_columns`."""
        indices = []
        for argument in arguments:
            if self.has_column(argument):
                indices.append(self.get_index(argument))
            elif matches := match_columns(argument, list(map(normalize_name, self.names))):
                indices += matches
            else:
                raise build_missing_column_error([argument], self.names)
        return indices

    def get_index(self, name: str) -> int:
        """Return the index of the column `name`, preferring an exact match to a normalized one."""
        matches = self._indices_by_key.get(normalize_name(name), [])
        matches = [index for index in matches if self.names[index] == name] or matches
        if not matches:
            raise build_missing_column_error([name], self.names)
        if len(matches) > 1:
            raise InputError(f"{len(matches)} columns are named {name!r}. Rename all but one.")
        return matches[0]

    def has_column(self, name: str) -> bool:
        return normalize_name(name) in self._indices_by_key

    def find_name(self, name: str) -> str | None:
        """Return the header's spelling of `name`, or `None` if no column matches."""
        return self.resolve_name(name) if self.has_column(name) else None

    def resolve_name(self, name: str) -> str:
        """Return the header's spelling of `name`."""
        return self.names[self.get_index(name)]

    @cached_property
    def _indices_by_key(self) -> dict[str, list[int]]:
        indices = defaultdict(list)
        for index, name in enumerate(self.names):
            indices[normalize_name(name)].append(index)
        return indices

    @cached_property
    def _numbers(self) -> dict[int, Floats]:
        """The values of the columns in use that hold valid and unambiguous numbers."""
        return {
            index: parser.to_floats(separator)
            for index, parser in self.parsers.items()
            if parser.valid_separators
            if (separator := self._infer_decimal_separator(parser)) in parser.valid_separators
        }

    def _infer_decimal_separator(self, parser: NumberParser) -> str | None:
        """Return a column's decimal separator, or `None` if it is ambiguous.

        The order of precedence is --decimal, the column's own cells, and the other columns in use.
        """
        if self.options.decimal:
            return self.options.decimal
        if len(separators := parser.valid_separators) < 2:
            return separators[0] if separators else parser.guess_separator()
        if parser.separator_index is None:
            return "point"
        if len(self._unambiguous_separators) == 1:
            return next(iter(self._unambiguous_separators))
        return None if parser.has_comma or self.is_semicolon_delimited else "point"

    @cached_property
    def _unambiguous_separators(self) -> set[str]:
        separators = (parser.valid_separators for parser in self.parsers.values())
        return {valid[0] for valid in separators if len(valid) == 1}
