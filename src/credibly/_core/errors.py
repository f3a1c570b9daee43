"""The library's exceptions and warnings."""

from collections.abc import Iterator
from contextlib import contextmanager

from credibly._core.types import Indices


class InputError(ValueError):
    """The input is invalid. The message names the cause and the remedy."""


class RowError(InputError):
    """One value of an argument is invalid.

    The fields of the message are stored separately, so that a caller who read the values from a
    file can name its column and line instead.
    """

    def __init__(self, argument: str, rule: str, row: int, value: object, hint: str) -> None:
        super().__init__(argument, rule, row, value, hint)
        self.argument, self.rule, self.row = argument, rule, row
        self.value, self.hint = value, hint

    def describe(self, argument: str, location: str) -> str:
        return f"{argument} must {self.rule}, but {location} is {self.value!r}. {self.hint}"

    def __str__(self) -> str:
        return self.describe(self.argument, f"row {self.row}")


@contextmanager
def translate_rows(input_indices: Indices | None) -> Iterator[None]:
    """Make a `RowError` about a subset of rows name its row in the caller's input."""
    try:
        yield
    except RowError as error:
        row = error.row if input_indices is None else int(input_indices[error.row])
        raise RowError(error.argument, error.rule, row, error.value, error.hint) from None


class MissingValueWarning(UserWarning):
    """Some rows have a missing value and are excluded from the fit."""


class ConvergenceError(RuntimeError):
    """A sampler reached its iteration limit before its convergence diagnostics passed."""
