"""Text that identifies an experiment and its bound arguments, in any process."""

import pickle
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

lazy import joblib


def describe_experiment(experiment: Any) -> dict[str, str]:
    """Return the name of `experiment`, and the arguments that `functools.partial` bound to it."""
    args: tuple[object, ...] = ()
    keywords: dict[str, object] = {}
    while isinstance(experiment, partial):
        args, keywords = experiment.args + args, experiment.keywords | keywords
        experiment = experiment.func
    if is_dataclass(experiment) and not isinstance(experiment, type):
        keywords |= _get_fields(experiment)
    named = (f"{name}={_describe_value(keywords[name])}" for name in sorted(keywords))
    arguments = ", ".join([*map(_describe_value, args), *named])
    return {"experiment": _get_qualified_name(experiment), "arguments": f"({arguments})"}


def _get_qualified_name(value: Any) -> str:
    definition = value if hasattr(value, "__qualname__") else type(value)
    return f"{getattr(definition, '__module__', None)}.{definition.__qualname__}"


def _get_fields(value: Any) -> dict[str, object]:
    return {field.name: getattr(value, field.name) for field in fields(value) if field.init}


def _describe_value(value: Any) -> str:
    """Return text that is the same for an equal `value` in another process."""
    match value:
        case None | int() | float() | str() | Path():
            return repr(value)
        case list() | tuple():
            return f"[{', '.join(map(_describe_value, value))}]"
        case Mapping():
            return f"{{{', '.join(sorted(map(_describe_value, value.items())))}}}"
        case set() | frozenset():
            return f"{{{', '.join(sorted(map(_describe_value, value)))}}}"
    if isinstance(value, MethodType):
        return f"{_describe_value(value.__self__)}.{value.__name__}"
    if isinstance(value, FunctionType) and "<" in value.__qualname__:
        # The name of a lambda or a local function does not identify it.
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        captured = [x for x in cells if not isinstance(x, FunctionType)]
        code = value.__code__
        constants = [x for x in code.co_consts if not isinstance(x, CodeType)]
        parts = [code.co_code.hex(), code.co_names, constants, value.__defaults__, captured]
        return f"{value.__name__}#{joblib.hash(_describe_value(parts))}"
    if isinstance(value, partial) or hasattr(value, "__qualname__") or is_dataclass(value):
        return "".join(describe_experiment(value).values())
    if isinstance(value, SimpleNamespace):
        return _describe_value(vars(value))
    if hasattr(value, "dist") and hasattr(value, "kwds"):  # SciPy's includes a random state.
        return _describe_value([value.dist.name, value.args, value.kwds])
    # A repr leaves out caches, but it may be abbreviated or be an address.
    if not (hasattr(value, "shape") or re.search(r"\.\.\.| at 0x", repr(value))):
        return repr(value)
    try:
        return f"{type(value).__name__}#{joblib.hash(value)}"
    except pickle.PicklingError, TypeError:
        return type(value).__name__
