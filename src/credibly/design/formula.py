"""Parse and evaluate model formulas. This is the only module that uses formulaic.

formulaic sees each column under an alias. It would give `CD4+` and `CD4-` the same Python name,
and so the same state, and a column named `C` or `log` would hide that function.
"""

import ast
import builtins
import re
import warnings
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor, Term
from formulaic.transforms import TRANSFORMS, stateful_transform

from credibly._core import Floats, InputError, raise_for_invalid_rows
from credibly._numerics.units import select_unit
from credibly.design.expressions import (
    MATH_FUNCTIONS,
    NUMPY_FUNCTIONS,
    STATEFUL_TRANSFORMS,
    StatisticFreezer,
    find_forbidden_code,
)

# A name in backticks, a string, or a name that is not a keyword, with any parenthesis of a call.
TOKEN = re.compile(r"""`([^`]*)`|'[^']*'|"[^"]*"|(?<![\w.])([^\W\d][\w.]*+)(?!\s*=(?!=))(\s*\()?""")
ALIAS = re.compile(r"credibly_[a-z]+_\d+_")
MAX_COLUMN_COUNT = 500
# Patterns of R's formulas, and what replaces them.
FOREIGN_SYNTAX = {
    r"(^|\+)\s*\([^()]*\|": "Write (1 | g) as re(g), and (x | g) as re(g, slope=x).",
    r"\boffset\(": "Pass an offset as exposure, without its logarithm.",
    r"\bre\([^()]*[:/]": "For nested groups, add a column that joins their labels.",
    r"^\s*\.\s*$": "Name each column.",
}


def _make_unit_free(transform: Callable[..., Any]) -> Any:
    """Return `transform`, whose result has no unit, applied to its column in a unit near 1."""

    def apply_transform(x: Any, *args: Any, _state: Any = None, **kwargs: Any) -> Any:
        if kwargs.get("raw") or len(args) > 1 or kwargs.keys() & POSITION_ARGUMENTS:
            return transform(x, *args, _state=_state.setdefault("inner", {}), **kwargs)
        unit = _state.setdefault("unit", select_unit(np.asarray(x, np.float64)))
        return transform(x / unit, *args, _state=_state.setdefault("inner", {}), **kwargs)

    return stateful_transform(apply_transform)


POSITION_ARGUMENTS = {"knots", "lower_bound", "upper_bound"}
FUNCTIONS = {name: getattr(np, name) for name in NUMPY_FUNCTIONS} | {
    name: _make_unit_free(TRANSFORMS[name]) for name in ("poly", "cr", "cs", "cc")
}


@dataclass(frozen=True)
class ParsedFormula:
    """The terms of a formula, and the name of the column for each alias in them."""

    terms: Any
    columns: dict[str, Hashable]

    @property
    def column_names(self) -> list[Any]:
        return list(self.columns.values())

    def restore_names(self, text: str) -> str:
        """Replace each alias in `text` by the name of its column."""
        return _restore_names(text, self.columns)

    def extract_calls(self, functions: Container[str]) -> tuple[ParsedFormula, list[ast.Call]]:
        """Return the formula without the terms that are calls of `functions`, and those calls."""
        terms, calls = [], []
        for term in self.terms:
            nodes = [ast.parse(f.expr, mode="eval").body for f in _list_factors([term], "python")]
            matches = [
                node
                for root in nodes
                for node in ast.walk(root)
                if isinstance(node, ast.Call) and ast.unparse(node.func) in functions
            ]
            if not matches:
                terms.append(term)
            elif len(term.factors) == 1 and matches == nodes:
                calls += matches
            else:
                raise InputError(
                    f"{self.restore_names(ast.unparse(matches[0]))} must be a term of its own, but "
                    f"is part of {self.restore_names(str(term))}. For an interaction, write "
                    "s(x, by=g), s(x, z) or re(g, slope=x)."
                )
        return self._select(terms), calls

    def select_expression(self, node: ast.expr) -> ParsedFormula:
        """Return the formula whose only term is `node`, an expression in this one's aliases."""
        factor = Factor(f"I({ast.unparse(node)})", eval_method="python")
        return self._select([Term([Factor("1", eval_method="literal")]), Term([factor])])

    def _select(self, terms: list[Any]) -> ParsedFormula:
        expressions = [factor.expr for term in terms for factor in term.factors]
        used = {*expressions, *ALIAS.findall(" ".join(expressions))}
        return ParsedFormula(Formula(terms), {k: v for k, v in self.columns.items() if k in used})

    def check_names(self) -> None:
        """Raise if an expression has a name that is neither a column nor a known function."""
        known = {*self.columns, *TRANSFORMS, *FUNCTIONS, *vars(builtins)}
        for factor in _list_factors(self.terms, "python"):
            nodes = list(ast.walk(ast.parse(factor.expr, mode="eval")))
            called = [node.func for node in nodes if isinstance(node, ast.Call)]
            for node in nodes:
                if isinstance(node, ast.Name) and node.id not in known:
                    term = self.restore_names(factor.expr)
                    if node not in called:
                        raise InputError(f"data has no column {node.id!r}, which {term} uses.")
                    raise InputError(
                        f"The term {term} calls the unknown function {node.id!r}. Use s, re, "
                        f"{', '.join(('I', *STATEFUL_TRANSFORMS, *MATH_FUNCTIONS))}, or NumPy's as "
                        "np.name."
                    )

    def check_restricted(self) -> None:
        """Raise unless the formula has only columns, constants, operators and listed transforms."""
        for factor in _list_factors(self.terms, "python"):
            if code := find_forbidden_code(factor.expr, self.columns):
                functions = ", ".join(("I", *STATEFUL_TRANSFORMS, *NUMPY_FUNCTIONS))
                raise InputError(
                    f"The formula cannot use {_restore_names(code, self.columns)!r}, which is "
                    f"neither a column nor one of the functions {functions}. Check the spelling, "
                    "or compute the column in the file."
                )


def quote_column_names(formula: str, find_column: Callable[[str], str | None]) -> str:
    """Return `formula` with each column in the spelling that `find_column` gives, in backticks."""

    def quote(token: str, is_quoted: bool) -> str | None:
        name = find_column(token)
        return None if name is None or "`" in name else f"`{name}`"

    return _replace_names(formula, quote)


def split_formula(formula: object) -> tuple[str, str]:
    """Return the two sides of a formula that must have a response and an intercept."""
    if not isinstance(formula, str):
        raise TypeError(f"formula must be text such as 'y ~ s(x) + z', but it is {formula!r}.")
    masked = TOKEN.sub(lambda match: "x" * len(match[0]), formula)
    left, right = formula[: (index := masked.find("~"))], formula[index + 1 :]
    if index < 0 or not left.strip() or not right.strip():
        raise InputError(f"formula needs both sides, as in 'y ~ s(x) + z', but it is {formula!r}.")
    if re.search(r"(^|\+)\s*0\s*($|\+)|-\s*1\s*($|\+)", masked[index + 1 :]):
        raise InputError(f"The formula {formula!r} removes the intercept. Omit the 0 or the -1.")
    for pattern, hint in FOREIGN_SYNTAX.items():
        if re.search(pattern, re.sub(r"`.*?`", "x", right)):
            raise InputError(f"The formula {formula!r} cannot be parsed. {hint}")
    return left.strip(), right.strip()


def find_response_name(formula: str) -> str:
    """Return the first column that the left-hand side of `formula` names."""
    left, _ = split_formula(formula)
    names = (match[1] or match[2] for match in TOKEN.finditer(left) if not match[3])
    return next(filter(None, names), left)


def parse_formula(formula: str | Sequence[Hashable], names: Iterable[Hashable]) -> ParsedFormula:
    """Parse a formula over the columns `names`, or a list of columns, which is never evaluated."""
    aliases: dict[Hashable, str] = {}

    def get_alias(name: Hashable) -> str:
        return aliases.setdefault(name, f"credibly_column_{len(aliases)}_")

    if not isinstance(formula, str):
        text = " + ".join(map(get_alias, formula))
    elif re.search(r"(^|[\w)])\s*~", TOKEN.sub(r"x\3", formula)):
        raise InputError("formula is only the right-hand side. Pass the rest as time= and event=.")
    elif formula.strip() == ".":
        raise InputError("formula cannot be a dot. Name the columns, or pass a list of them.")
    elif formula.rstrip().endswith(("+", "-")):
        raise InputError(f"The formula {formula!r} ends in an operator. Add the missing term.")
    else:
        known = {str(name): name for name in names}
        text = _replace_names(
            formula,
            lambda token, is_quoted: (
                get_alias(known.get(token, token)) if is_quoted or token in known else None
            ),
        )
    columns = {alias: name for name, alias in aliases.items()}
    try:
        # With an intercept, which is dropped later, a factor's first level is the reference.
        terms: Any = Formula(f"{text.strip() or 1} + 1")
    except (FormulaicError, SyntaxError, ValueError, RecursionError) as error:
        reason = _restore_names(str(error).partition("\n")[0], columns)
        raise InputError(f"The formula {formula!r} cannot be parsed: {reason}") from None
    if not isinstance(terms, SimpleFormula):
        raise InputError(f"The formula {formula!r} has several parts. Join its terms with +.")
    # The caller reports these as missing columns.
    unknown = {factor.expr: factor.expr for factor in _list_factors(terms, "lookup")}
    return ParsedFormula(terms, columns | {k: v for k, v in unknown.items() if k not in columns})


def _replace_names(formula: str, replace: Callable[[str, bool], str | None]) -> str:
    """Apply `replace(name, is_quoted)` to each name that is not called. `None` keeps the name."""

    def replace_token(match: re.Match[str]) -> str:
        if match[1] is not None:
            return replace(match[1], True) or match[0]
        # In `a.b.mean()`, the column is `a.b` or else `a`.
        name = match[2] or ""
        if match[3]:
            name = name.rpartition(".")[0]
        while name and (name == match[2] or name not in TRANSFORMS):
            if replacement := replace(name, False):
                return replacement + match[0][len(name) :]
            name = name.rpartition(".")[0] if match[3] or _is_attribute(name) else ""
        return match[0]

    return TOKEN.sub(replace_token, formula)


def _is_attribute(name: str) -> bool:
    return hasattr(pd.Series, name.rpartition(".")[2])


def _list_factors(terms: Any, method: str) -> list[Any]:
    return [f for term in terms for f in term.factors if f.eval_method.value == method]


def _restore_names(text: str, names: Mapping[str, Hashable]) -> str:
    return ALIAS.sub(lambda match: str(names.get(match[0], match[0])), text)


@dataclass(frozen=True, eq=False)
class FittedFormula:
    """A formula with the state of its transforms. It takes numeric and categorical columns.

    Attributes
    ----------
    names
        The names of the columns of the design, which has no intercept.
    constants
        The statistics of whole columns that the formula uses, computed once from the fitted data.
    unfrozen
        The parts of the formula that new rows cannot be given, because they depend on other rows.
    """

    spec: Any
    columns: dict[str, Hashable]
    names: list[str]
    constants: dict[str, Any]
    unfrozen: list[str]

    @classmethod
    def from_data(cls, formula: ParsedFormula, table: pd.DataFrame) -> tuple[Self, Floats]:
        """Fit a formula to a table without missing values, and return its design too."""
        columns = formula.columns
        aliased = _apply_aliases(table, columns)
        freezer = StatisticFreezer(dict(aliased), TRANSFORMS | FUNCTIONS)
        try:
            with np.errstate(all="ignore"):
                terms = _rewrite_expressions(formula.terms, freezer.rewrite)
        except InputError as error:
            raise _build_evaluation_error(error, columns) from None
        sources = columns | {k: _restore_names(v, columns) for k, v in freezer.sources.items()}
        matrix = _evaluate(terms, aliased, freezer.constants, sources)
        names = [
            _restore_names(re.sub(r"(?<=\d)\.0\]", "]", name), sources)
            for name in matrix.model_spec.column_names[1:]
        ]
        if len(names) > MAX_COLUMN_COUNT:
            raise InputError(
                f"The formula makes {len(names):,} columns; the limit is {MAX_COLUMN_COUNT}."
            )
        unfrozen = [_restore_names(code, sources) for code in freezer.unfrozen]
        fitted = cls(matrix.model_spec, columns, names, freezer.constants, unfrozen)
        return fitted, _to_finite_design(matrix, names)

    def evaluate(self, table: pd.DataFrame) -> Floats:
        """Return the design of new rows."""
        if self.unfrozen:
            raise InputError(
                f"The formula has {self.unfrozen[0]}, which may depend on the whole column, so it "
                "is undefined for a new row. Compute that column before the fit."
            )
        aliased = _apply_aliases(table, self.columns)
        matrix = _evaluate(self.spec, aliased, self.constants, self.columns)
        return _to_finite_design(matrix, self.names)


def _apply_aliases(table: pd.DataFrame, columns: Mapping[str, Hashable]) -> pd.DataFrame:
    return table[list(columns.values())].set_axis(list(columns), axis=1)


def _rewrite_expressions(terms: Any, rewrite: Callable[[str], str]) -> Any:
    expressions = dict.fromkeys(factor.expr for factor in _list_factors(terms, "python"))
    rewritten = {code: Factor(rewrite(code), eval_method="python") for code in expressions}
    return Formula([Term([rewritten.get(f.expr, f) for f in term.factors]) for term in terms])


def _evaluate(
    formula: Any, table: pd.DataFrame, constants: dict[str, Any], sources: Mapping[str, Hashable]
) -> Any:
    try:
        with (
            np.errstate(all="ignore"),
            warnings.catch_warnings(action="error", category=DataMismatchWarning),
        ):
            return formula.get_model_matrix(
                table, context=FUNCTIONS | constants, output="numpy", na_action="ignore"
            )
    except DataMismatchWarning:
        raise InputError(
            "A row has a level that the fit did not see, or that levels= omits. Use a known level."
        ) from None
    except (FormulaicError, ValueError, TypeError) as error:
        raise _build_evaluation_error(error, sources) from None


def _build_evaluation_error(error: Exception, sources: Mapping[str, Hashable]) -> InputError:
    reason = _restore_names(str(error).partition("\n")[0], sources)
    hint = "Write a factor as C(column), and pass any strata by their own option."
    return InputError(f"The formula cannot be evaluated: {reason} {hint}")


def _to_finite_design(matrix: Any, names: list[str]) -> Floats:
    values = np.asarray(matrix, np.float64)[:, 1:]
    if not np.isfinite(values.sum()):
        for name, column in zip(names, values.T, strict=True):
            hint = "Check the formula for a logarithm of zero or a division by zero."
            raise_for_invalid_rows(
                ~np.isfinite(column), column, f"The term {name!r}", "be finite", hint
            )
    return values
