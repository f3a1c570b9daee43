"""Types, errors, input validation and formatting, which every layer uses.

The modules that need pandas, SciPy, Numba or rich are imported by their own names.
"""

from credibly._core.errors import ConvergenceError, InputError, MissingValueWarning, RowError
from credibly._core.formatting import escape_controls, format_count, format_list, format_prior
from credibly._core.rng import derive_seed
from credibly._core.threads import limit_blas_threads
from credibly._core.types import Floats, Indices, Mask, Seed
from credibly._core.validation import (
    INTERNAL_PATHS,
    MAX_OUTPUT_SIZE,
    check_aligned,
    check_bounds,
    check_count,
    check_draw_count,
    check_number,
    check_output_size,
    check_quantiles,
    check_same_index,
    check_type,
    get_index,
    get_name,
    get_tail_probabilities,
    raise_for_invalid_rows,
    raise_for_missing,
    to_array,
    to_vector,
    warn_missing,
)

__all__ = [
    "INTERNAL_PATHS",
    "MAX_OUTPUT_SIZE",
    "ConvergenceError",
    "Floats",
    "Indices",
    "InputError",
    "Mask",
    "MissingValueWarning",
    "RowError",
    "Seed",
    "check_aligned",
    "check_bounds",
    "check_count",
    "check_draw_count",
    "check_number",
    "check_output_size",
    "check_quantiles",
    "check_same_index",
    "check_type",
    "derive_seed",
    "escape_controls",
    "format_count",
    "format_list",
    "format_prior",
    "get_index",
    "get_name",
    "get_tail_probabilities",
    "limit_blas_threads",
    "raise_for_invalid_rows",
    "raise_for_missing",
    "to_array",
    "to_vector",
    "warn_missing",
]
