"""A float labeled as an exact value, a bound or an estimate."""

from typing import Literal, Self

Kind = Literal["exact", "lower bound", "upper bound", "estimate"]


class Number(float):
    """A float that records its own accuracy.

    Attributes
    ----------
    kind
        `"exact"`, `"lower bound"`, `"upper bound"` or `"estimate"`.
    error
        The error of an estimate, and otherwise zero.
    """

    kind: Kind
    error: float

    def __new__(cls, value: float, kind: Kind = "exact", error: float = 0.0) -> Self:
        number = super().__new__(cls, value)
        number.kind, number.error = kind, error
        return number

    def __repr__(self) -> str:
        return f"{float(self):.6g} ({f'± {self.error:.2g}' if self.error else self.kind})"

    @property
    def exact(self) -> bool:
        """Whether `kind` is `"exact"`."""
        return self.kind == "exact"
