"""Parse a formula with smooth terms `s(…)` and random effects `re(…)`."""

import ast
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly import priors, spaces
from credibly._core import InputError, check_number, check_type, format_list
from credibly.design.additive.covariates import (
    Covariate,
    GroupSpecification,
    ModelSpecification,
    SmoothSpecification,
)
from credibly.design.formula import ParsedFormula, parse_formula, split_formula

KEYWORDS = {"s": ("by", "period", "prior", "space"), "re": ("slope",)}
CONSTRUCTORS = {name: getattr(m, name) for m in (priors, spaces) for name in m.__all__}


def parse_model_formula(
    formula: str, names: Iterable[Hashable], variables: Mapping[str, Any], *, is_restricted: bool
) -> ModelSpecification:
    """Parse both sides of `formula` over the columns `names`.

    `variables` are those that a period, a prior or a space may name. With `is_restricted`, an
    expression may call only the listed transforms.
    """
    left, right = split_formula(formula)
    names = list(names)
    response_parser = CallParser(parse_formula(f"s({left})", names), variables, is_restricted)
    outer, calls = response_parser.formula.extract_calls(KEYWORDS)
    if len(outer.terms) > 1 or len(calls[0].args) != 1:
        raise InputError(f"The response must be one column or expression, but it is {left!r}.")
    response = response_parser.parse_covariate(calls[0].args[0])

    parser = CallParser(parse_formula(right, names), variables, is_restricted)
    linear, calls = parser.formula.extract_calls(KEYWORDS)
    parser.check_expressions(linear)
    smooths, slopes = [], dict[Hashable, list[Covariate]]()
    for call in calls:
        keywords = parser.get_keywords(call)
        if ast.unparse(call.func) == "s":
            smooths.append(parser.parse_smooth(call, keywords))
            continue
        if len(call.args) != 1:
            raise InputError(f"{parser.format(call)} must have one column, as in re(g, slope=x).")
        group_slopes = slopes.setdefault(parser.parse_column(call.args[0]), [])
        group_slopes += [parser.parse_covariate(node) for node in keywords.values()]
    groups = [GroupSpecification(*item) for item in slopes.items()]
    return ModelSpecification(response, linear if len(linear.terms) > 1 else None, smooths, groups)


@dataclass(frozen=True)
class CallParser:
    """Interprets the arguments of the calls in `formula`."""

    formula: ParsedFormula
    variables: Mapping[str, Any]
    is_restricted: bool

    def format(self, node: ast.AST) -> str:
        return self.formula.restore_names(ast.unparse(node))

    def check_expressions(self, formula: ParsedFormula) -> None:
        formula.check_names()
        if self.is_restricted:
            formula.check_restricted()

    def get_keywords(self, call: ast.Call) -> dict[Any, ast.expr]:
        allowed = KEYWORDS[ast.unparse(call.func)]
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        if unknown := [name for name in keywords if name not in allowed]:
            hint = " The basis is selected from the data." if unknown[0] in ("k", "bs") else ""
            raise InputError(
                f"{self.format(call)} has the unknown option {unknown[0]!r}. Its options are "
                f"{format_list(allowed)}.{hint}"
            )
        return keywords

    def parse_covariate(self, node: ast.expr) -> Covariate:
        if isinstance(node, ast.Name):
            return Covariate(self.formula.columns.get(node.id, node.id))
        self.check_expressions(formula := self.formula.select_expression(node))
        if not formula.columns:
            raise InputError(f"{self.format(node)} must be a column, or an expression of columns.")
        return Covariate(self.format(node), formula)

    def parse_column(self, node: ast.expr) -> Hashable:
        match node:
            case (ast.Name() as name) | ast.Call(func=ast.Name(id="C"), args=[ast.Name() as name]):
                return self.parse_covariate(name).name
        raise InputError(f"{self.format(node)} must be a column of labels. Add it to data.")

    def parse_smooth(self, call: ast.Call, keywords: dict[str, ast.expr]) -> SmoothSpecification:
        label = self.format(call)
        if len(set(map(ast.unparse, call.args))) < max(len(call.args), 1):
            raise InputError(f"{label} needs distinct columns, as in s(x) or s(x1, x2).")
        by = self.parse_column(keywords.pop("by")) if "by" in keywords else None
        options = {name: self.evaluate(node) for name, node in keywords.items()}
        prior, space = options.get("prior"), options.get("space")
        check_type(prior, f"The prior of {label}", priors.FunctionPrior | None, "Series(1)")
        check_type(space, f"The space of {label}", spaces.Domain | None, "Sphere()")
        if "period" in options:
            if space or len(call.args) > 1:
                raise InputError(f"{label} can have a period only with one column and no space.")
            space = spaces.Circle(check_number(options["period"], f"The period of {label}"))
        covariates = [self.parse_covariate(node) for node in call.args]
        return SmoothSpecification(label, covariates, by, prior, space)

    def evaluate(self, node: ast.expr) -> Any:
        """Return the value of a literal, a variable, or a call of a prior's or a space's class."""
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Tuple(elts=items) | ast.List(elts=items):
                return tuple(map(self.evaluate, items))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self._evaluate_number(operand)
            case ast.BinOp(left=left, op=ast.Mult(), right=right):
                return self._evaluate_number(left) * self._evaluate_number(right)
            case ast.BinOp(left=left, op=ast.Div(), right=right):
                return self._evaluate_number(left) / (self._evaluate_number(right) or np.nan)
            case ast.Name() if self.format(node) in self.variables:
                return self.variables[self.format(node)]
            case ast.Name(id="pi") | ast.Attribute(attr="pi"):
                return np.pi
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if isinstance(
                CONSTRUCTORS.get(name), type
            ):
                keywords = {str(k.arg): self.evaluate(k.value) for k in node.keywords}
                try:
                    return CONSTRUCTORS[name](*map(self.evaluate, node.args), **keywords)
                except TypeError as error:
                    raise InputError(f"{self.format(node)} is invalid: {error}") from None
        raise InputError(
            f"{self.format(node)} must be a number, a variable, or a class of cr.priors or "
            "cr.spaces with its arguments, such as Series(1)."
        )

    def _evaluate_number(self, node: ast.expr) -> float:
        if not isinstance(value := self.evaluate(node), int | float):
            raise InputError(f"{self.format(node)} must be a number.")
        return value
