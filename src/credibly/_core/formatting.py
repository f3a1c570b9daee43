"""String formatting for reports and error messages."""

import re
from collections.abc import Sequence
from dataclasses import fields, is_dataclass

# Control characters but the newline, and the code points that XML forbids.
UNPRINTABLE_PATTERN = re.compile("[\\x00-\\x09\\x0b-\\x1f\\x7f-\\x9f\\ud800-\\udfff\\ufffe\\uffff]")


def escape_controls(label: object) -> str:
    """Return `label` as text that is safe for a terminal or an SVG, with ESC written as \\x1b."""
    return UNPRINTABLE_PATTERN.sub(lambda match: repr(match[0])[1:-1], str(label))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_prior(prior: object) -> str:
    """Return a prior's constructor call, without default arguments and to four digits."""
    if isinstance(prior, float):
        return f"{prior:.4g}"
    if not is_dataclass(prior) or not prior.__dataclass_params__.repr:  # type: ignore[union-attr]
        return repr(prior)
    values = ((field, getattr(prior, field.name)) for field in fields(prior))
    arguments = (
        f"{field.name}={format_prior(value)}" for field, value in values if value != field.default
    )
    return f"{type(prior).__name__}({', '.join(arguments)})"


def format_list(names: Sequence[object], max_count: int = 8) -> str:
    """Return the first `max_count` names, quoted, and the number omitted."""
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(map(repr, names[:max_count])) + suffix
