"""Conversion of many columns to numeric or categorical predictors."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from credibly._core import Floats, InputError
from credibly.cli.tables.column import Column
from credibly.cli.tables.table import InputTable

# "none" is omitted, because it can be a level.
MISSING_CATEGORY_TOKENS = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "."]
SPREADSHEET_ERROR_PATTERN = r"#(DIV/0|REF|VALUE|NUM|NULL|SPILL|CALC)!|#NAME\?"
# A currency amount, a number with a unit, or a date.
MEASUREMENT_PATTERN = (
    r"[-+(]*[$€£¥] ?[-\d.,)]+"
    r"|[-+]?[\d.,]+( ?[%$€£°]| [^\d ]{1,5}|[kmc]?[gmlsh])"
    r"|\d+[-/.]\w+[-/.]\d+.*"
)
# Up to this many distinct measurements, such as doses, are accepted as categories.
MAX_MEASUREMENT_LEVEL_COUNT = 10
# Letter case distinguishes the genotypes AA, Aa and aa, but not Male from male.
MAX_CASE_SENSITIVE_LENGTH = 2


def parse_predictors(table: InputTable, indices: Sequence[int]) -> pd.DataFrame:
    """Return the columns at `indices`, which must be in use, as floats or categories."""
    if not indices:
        raise InputError("The table has no named column besides the response. Add a predictor.")
    names = pd.Index([table.names[index] for index in indices])
    if len(duplicates := names[names.duplicated()]):
        raise InputError(f"Several columns are named {duplicates[0]!r}. Rename all but one.")
    predictors = {table.names[index]: _parse_predictor(table, index) for index in indices}
    numbers = {name: x for name, x in predictors.items() if isinstance(x, np.ndarray)}
    # One block of floats is much faster to build and to use than thousands of columns.
    block = np.reshape(list(numbers.values()), (len(numbers), len(table))).T
    categories = pd.DataFrame({name: x for name, x in predictors.items() if name not in numbers})
    return pd.concat([pd.DataFrame(block, columns=list(numbers)), categories], axis=1)[names]


def _parse_predictor(table: InputTable, index: int) -> Floats | pd.Series:
    column = table.columns[index]
    if pa.types.is_dictionary(column.values.type):
        return _parse_categories(column)
    if column.has_text and not table.parsers[index].is_majority_numeric():
        return _parse_categories(column)
    if not (column.has_text or column.has_numbers or pa.types.is_boolean(column.values.type)):
        raise InputError(
            f"Column {column.name!r} has type {column.values.type}. Convert it to numbers or text, "
            "or exclude it with --drop or --formula."
        )
    if np.isnan(values := table.get_numbers(index)).all():
        raise InputError(f"Column {column.name!r} is empty. Exclude it with --drop or --formula.")
    return values


def parse_labels(table: InputTable, name: str) -> pd.Series:
    """Return the column `name` as categories, even if its cells look like numbers."""
    return _parse_categories(table.columns[table.get_index(name)], is_label=True)


def _parse_categories(column: Column, *, is_label: bool = False) -> pd.Series:
    """Return `column` as a categorical, with each level in its most frequent spelling."""
    text = pd.Series(column.text.fill_null(""), dtype="string")
    text = text.str.normalize("NFKC").str.split().str.join(" ").astype("string")
    if (is_error := text.str.fullmatch(SPREADSHEET_ERROR_PATTERN)).any():
        raise column.build_cell_error(
            int(is_error.argmax()), "which is a spreadsheet error. Correct it, or write NA."
        )
    text = text.mask(text.str.lower().isin(MISSING_CATEGORY_TOKENS))
    is_measurement = text.dropna().str.fullmatch(MEASUREMENT_PATTERN)
    if (
        not is_label
        and text.nunique() > MAX_MEASUREMENT_LEVEL_COUNT
        and is_measurement.mean() > 0.5
    ):
        raise column.build_cell_error(
            int(is_measurement.index[is_measurement][0]),
            "and most rows appear to hold numbers with units, or dates. Write them as numbers "
            "without units, or exclude it with --drop or --formula.",
        )
    keys = text.where(
        text.str.len() <= MAX_CASE_SENSITIVE_LENGTH, text.str.casefold().str.rstrip(".")
    )
    counts = pd.DataFrame({"key": keys, "text": text}).value_counts().reset_index()
    spellings = counts.drop_duplicates("key").set_index("key")["text"].sort_index()
    return keys.map(spellings).astype(pd.CategoricalDtype(spellings.tolist()))
