"""Analysis of the Python expressions in a formula, such as `I(age - np.median(age))`."""

import ast
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from credibly._core import InputError

MATH_FUNCTIONS = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "floor")
# Each stores what it computes from the data, and applies it to new rows.
STATEFUL_TRANSFORMS = ("C", "center", "scale", "standardize", "poly", "bs", "cr", "cs", "cc")
CONTRASTS = ("treatment", "sum", "helmert", "diff", "poly", "SAS")
# What a restricted formula may call. A NumPy function may be written with or without `np.`.
NUMPY_FUNCTIONS = (
    *MATH_FUNCTIONS,
    *("minimum", "maximum", "clip", "where", "mean", "median", "quantile", "std"),
)
ALLOWED_FUNCTIONS = {
    *("I", "exp2", "exp10", "Treatment", "Sum", "Helmert", "Diff", "Poly"),
    *STATEFUL_TRANSFORMS,
    *NUMPY_FUNCTIONS,
    *(f"np.{name}" for name in NUMPY_FUNCTIONS),
    *(f"contr.{name}" for name in CONTRASTS),
}
OPERATOR_NODES = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.Tuple, ast.keyword)
# Besides NumPy's ufuncs, the functions and methods whose result in a row depends only on that row.
ROWWISE_FUNCTIONS = {
    *(
        "I",
        "hashed",
        "where",
        "select",
        "clip",
        "round",
        "abs",
        "astype",
        "between",
        "fillna",
        "exp10",
    ),
    *("array", "asarray", "to_numpy", "values", "str", "contains", "startswith", "endswith"),
    *("lower", "upper", "eq", "ne", "lt", "le", "gt", "ge", "pow"),
    *STATEFUL_TRANSFORMS,
}
# These are row-wise in their first operand, and use the others as a whole.
LOOKUP_FUNCTIONS = {"isin", "digitize", "interp", "map", "apply", "replace"}


def find_forbidden_code(expression: str, columns: Container[str]) -> str | None:
    """Return a part of `expression` that is not a column, constant, operator or transform."""
    pending: list[ast.AST] = [ast.parse(expression, mode="eval").body]
    while pending:
        match node := pending.pop():
            case ast.Call(func=function) if ast.unparse(function) in ALLOWED_FUNCTIONS:
                pending += [*node.args, *node.keywords]
            case ast.Call(func=function):
                return ast.unparse(function)
            case ast.Constant() | ast.operator() | ast.unaryop() | ast.cmpop() | ast.Load():
                pass
            case _ if isinstance(node, OPERATOR_NODES):
                pending += ast.iter_child_nodes(node)
            case ast.Name(id=name) if name in columns:
                pass
            case _ if ast.unparse(node) not in ALLOWED_FUNCTIONS:
                return ast.unparse(node)
    return None


class StatisticFreezer(ast.NodeTransformer):
    """Replaces each statistic of whole columns by a name for its value in the fitted data.

    Attributes
    ----------
    constants, sources
        The value and the source code of each such statistic, by its new name.
    unfrozen
        The parts that have a value per row but depend on other rows, such as a rank.
    """

    def __init__(self, columns: Mapping[str, Any], functions: Mapping[str, Any]) -> None:
        self._columns, self._namespace = columns, {**functions, **columns}
        self.constants: dict[str, Any] = {}
        self.sources: dict[str, str] = {}
        self.unfrozen: list[str] = []

    def rewrite(self, expression: str) -> str:
        return ast.unparse(self.visit(ast.parse(expression, mode="eval").body))

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Name) or not self._uses_columns(node):
            return node
        name = _get_function_name(node)
        if isinstance(node, ast.Call) and name in LOOKUP_FUNCTIONS:
            first = 0 if self._uses_columns(node.func) else 1
            node.args[first:] = [
                self._freeze(arg, self._evaluate(arg)) if self._uses_columns(arg) else arg
                for arg in node.args[first:]
            ]
        if isinstance(node, OPERATOR_NODES) or _is_rowwise(node, name):
            return self.generic_visit(node)
        value = self._evaluate(node)
        if np.shape(value)[:1] != np.shape(next(iter(self._columns.values()))):
            return self._freeze(node, value)
        self.unfrozen.append(ast.unparse(node))
        return node

    def _uses_columns(self, node: ast.AST) -> bool:
        return any(isinstance(n, ast.Name) and n.id in self._columns for n in ast.walk(node))

    def _evaluate(self, node: ast.AST) -> Any:
        try:
            return eval(ast.unparse(node), self._namespace)
        except Exception as error:
            raise InputError(f"{ast.unparse(node)} raises {error!r}.") from None

    def _freeze(self, node: ast.AST, value: Any) -> ast.expr:
        name = f"credibly_constant_{len(self.constants)}_"
        self.constants[name], self.sources[name] = value, ast.unparse(node)
        return ast.Name(name)


def _get_function_name(node: ast.AST) -> str:
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) | ast.Attribute(attr=name):
            return name
    return ""


def _is_rowwise(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Subscript(slice=ast.Tuple(elts=[ast.Slice(lower=None, upper=None, step=None), _])):
            return True  # Some columns of a basis, for all rows.
    function = getattr(np, name, None)
    is_elementwise = isinstance(function, np.ufunc) and not function.signature
    return is_elementwise or name in ROWWISE_FUNCTIONS | LOOKUP_FUNCTIONS
