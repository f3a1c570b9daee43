"""Sums, differences, products and ratios of posteriors."""

import math
import operator
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from credibly._core import Floats, InputError

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class Operation(NamedTuple):
    """A node of an expression. Each operand is a number, a posterior, or another node."""

    symbol: str
    left: Any
    right: Any

    def iterate_posteriors(self) -> Iterator[Any]:
        for operand in (self.left, self.right):
            if isinstance(operand, Operation):
                yield from operand.iterate_posteriors()
            elif not isinstance(operand, Real):
                yield operand

    def format(self, get_name: Callable[[Any], str]) -> str:
        def format_operand(operand: Any) -> str:
            if isinstance(operand, Operation):
                return f"({operand.format(get_name)})"
            return f"{float(operand):g}" if isinstance(operand, Real) else get_name(operand)

        return f"{format_operand(self.left)} {self.symbol} {format_operand(self.right)}"

    def evaluate(self, get_draws: Callable[[Any], Any]) -> Any:
        """Combine the draws (rows) of each posterior, which are in the order of its fit's seed.

        Posteriors of one fit stay paired. Those of each further fit are shuffled together, because
        two fits may have the same seed.
        """
        keys = list(dict.fromkeys(posterior.fit_key for posterior in self.iterate_posteriors()))

        def evaluate_operand(operand: Any) -> Any:
            if isinstance(operand, Operation):
                left, right = evaluate_operand(operand.left), evaluate_operand(operand.right)
                return OPERATIONS[operand.symbol](left, right)
            if isinstance(operand, Real):
                return float(operand)
            draws, index = get_draws(operand), keys.index(operand.fit_key)
            return np.random.default_rng(index).permutation(draws) if index else draws

        with np.errstate(divide="ignore", invalid="ignore"):
            return evaluate_operand(self)


class Arithmetic:
    """Gives a posterior the operators +, -, * and /, with numbers and with other posteriors."""

    __array_ufunc__ = None  # So that a NumPy number on the left defers to these methods.

    @property
    def operand(self) -> Any:
        """The expression that gave this posterior, or else the posterior itself."""
        return self

    def _apply(self, operation: Operation) -> Any:
        raise NotImplementedError

    def _combine(self, symbol: str, left: Any, right: Any) -> Any:
        if not all(isinstance(x, Arithmetic | Real) for x in (left, right)):
            return NotImplemented
        if any(isinstance(x, Real) and not math.isfinite(x) for x in (left, right)):
            raise InputError("A posterior can be combined only with a finite number.")
        if symbol == "/" and right == 0:
            raise InputError("A posterior cannot be divided by 0. Check the divisor.")
        operands = (x.operand if isinstance(x, Arithmetic) else x for x in (left, right))
        return self._apply(Operation(symbol, *operands))

    def __add__(self, other: Any) -> Any:
        return self._combine("+", self, other)

    def __radd__(self, other: Any) -> Any:
        return self._combine("+", other, self)

    def __sub__(self, other: Any) -> Any:
        return self._combine("-", self, other)

    def __rsub__(self, other: Any) -> Any:
        return self._combine("-", other, self)

    def __mul__(self, other: Any) -> Any:
        return self._combine("*", self, other)

    def __rmul__(self, other: Any) -> Any:
        return self._combine("*", other, self)

    def __truediv__(self, other: Any) -> Any:
        return self._combine("/", self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return self._combine("/", other, self)

    def __neg__(self) -> Any:
        return self._combine("*", -1, self)


def require_defined(values: Floats, name: str) -> Floats:
    if np.isnan(values).any():
        raise InputError(
            f"{name} is undefined in some draws, as 0 / 0 or ∞ − ∞ is. Evaluate it only where the "
            "operands are finite and the divisor is not 0."
        )
    return values
