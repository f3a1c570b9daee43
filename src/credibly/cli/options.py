"""Options common to all subcommands, and parsers for option values."""

import ast
import re
from dataclasses import MISSING, dataclass, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from credibly import InputError, priors
from credibly._core import Floats

NAMED_CONSTANTS = {"none": None, "true": True, "false": False}


@Parameter(name="*")
@dataclass(frozen=True)
class CommonOptions:
    """The options that every subcommand accepts.

    Attributes
    ----------
    out
        Write the table to this .csv, .tsv, .xlsx or .parquet file instead of standard output.
    plot
        Plot the result in this .png, .svg or .pdf file.
    level
        The posterior probability of each credible interval.
    decimal
        The input's decimal separator, if it is ambiguous (as in 1,234).
    sheet
        The workbook sheet to read, if several have the required columns.
    keep_totals
        Fit the last rows even if they look like a total or a mean of the rows above.
    seed
        The random seed, for commands that draw random numbers.
    check
        Refit on data simulated from the fit, and report the coverage of the intervals or band.
    replications
        The number of refits for --check. Each takes as long as the fit.
    """

    out: Path | None = None
    plot: Path | None = None
    level: float = 0.95
    decimal: Literal["point", "comma"] | None = None
    sheet: str | None = None
    keep_totals: Annotated[bool, Parameter(negative=())] = False
    seed: int = 0
    check: Annotated[bool, Parameter(negative=())] = False
    replications: int | None = None


DEFAULT_OPTIONS = CommonOptions()
InputPath = Annotated[Path, Parameter(allow_leading_hyphen=True)]
StringList = Annotated[
    tuple[str, ...], Parameter(consume_multiple=True, negative=(), show_default=False)
]


def parse_name_or_number(text: str | None) -> tuple[str | None, float | None]:
    """Return `(None, number)` if `text` is a number, and `(text, None)` otherwise."""
    try:
        return None, None if text is None else float(text)
    except ValueError:
        return text, None


def parse_prior(text: str | None, base_type: type | UnionType, option: str) -> Any:
    """Return the prior that `text` specifies, such as `StudentT(3, scale=2)`, without `eval`.

    The class must be a subclass of `base_type` with no array field. Letter case, hyphens and
    underscores in its name are ignored, and the parentheses are optional. `option` names the
    command-line option in the error message.
    """
    if text is None:
        return None
    prior_classes: dict[str, Any] = {
        name.lower(): cls
        for name, cls in vars(priors).items()
        if isinstance(cls, type) and issubclass(cls, base_type) and is_dataclass(cls)
        if all(field.type is not Floats for field in fields(cls))
    }
    name, parenthesis, argument_text = text.strip().partition("(")
    try:
        prior_class = prior_classes[name.strip().lower().replace("-", "").replace("_", "")]
        args, kwargs = _parse_arguments(argument_text if parenthesis else ")")
        return prior_class(*args, **kwargs)
    except InputError:
        raise
    except KeyError, SyntaxError, TypeError, ValueError, MemoryError, RecursionError:
        # The last two are how `ast` reports an expression that is nested too deeply.
        signatures = ", ".join(map(_format_signature, prior_classes.values()))
        raise InputError(
            f"{option} cannot be {text!r}. Pass one of these, with numeric arguments: {signatures}."
        ) from None


def _parse_arguments(text: str) -> tuple[list[float | None], dict[Any, float | None]]:
    """Return the positional and keyword arguments in `text`, which follows a call's `(`.

    The text is first normalized to Python syntax, so that it may have empty arguments or keywords,
    keywords in any position, non-ASCII digits and leading zeros.
    """
    arguments = (field.strip().removeprefix("=") for field in text.removesuffix(")").split(","))
    source = ", ".join(sorted(filter(None, arguments), key=lambda argument: "=" in argument))
    source = re.sub(r"\d", lambda digit: str(int(digit[0])), source)
    source = re.sub(r"(?<![\w.])0[0_]*(?=\d)", "", source)
    match ast.parse(f"prior({source})", mode="eval").body:
        case ast.Call(func=ast.Name(), args=args, keywords=keywords) if text.endswith(")"):
            kwargs = {keyword.arg: _parse_literal(keyword.value) for keyword in keywords}
            return list(map(_parse_literal, args)), kwargs
    raise SyntaxError(f"{text!r} is not an argument list.")


def _parse_literal(node: ast.expr) -> float | None:
    """Return the number or named constant at `node`. Raise `ValueError` for any other node."""
    if (literal := ast.unparse(node).lower()) in NAMED_CONSTANTS:
        return NAMED_CONSTANTS[literal]
    return int(literal) if literal.isdigit() else float(literal)


def _format_signature(prior_class: Any) -> str:
    parameters = (
        field.name if field.default is MISSING else f"{field.name}={field.default}"
        for field in fields(prior_class)
    )
    return f"{prior_class.__name__}({', '.join(parameters)})"
