"""Compilation of loops with Numba.

Importing Numba takes a third of a second, so modules of kernels are imported lazily.
"""

import hashlib
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numpy as np
from numba import config
from numba.core.registry import CPUDispatcher

# Sums may be reordered, so that they vectorise; infinities and NaN keep their meaning.
OPTIONS = {"nopython": True, "nogil": True, "fastmath": {"reassoc", "contract"}}

_pending_interrupts: list[tuple[int, Any]] = []  # The arguments of each deferred signal handler.


class CompiledFunction(CPUDispatcher):  # type: ignore[misc]
    """A compiled function that Ctrl-C interrupts only where that is safe.

    Numba runs Python code to convert some arguments and results, and crashes if that code raises
    KeyboardInterrupt. The signal is therefore held until the call returns or, on a first call,
    until the next function is compiled.
    """

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        handler = signal.getsignal(signal.SIGINT)
        if not callable(handler) or threading.current_thread() is not threading.main_thread():
            return super().__call__(*args, **kwargs)
        signal.signal(signal.SIGINT, lambda *arguments: _pending_interrupts.append(arguments))
        try:
            return super().__call__(*args, **kwargs)
        finally:
            signal.signal(signal.SIGINT, handler)
            if _pending_interrupts:
                arguments = _pending_interrupts[0]
                _pending_interrupts.clear()
                handler(*arguments)

    def compile(self, signature: Any) -> Any:
        if _pending_interrupts and threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        return super().compile(signature)


def jit_compile[Function: Callable[..., object]](function: Function) -> Function:
    """Compile `function` on its first call, and cache the machine code on disk if possible."""
    if config.DISABLE_JIT:
        return function
    # Numba names the cache file after the function, and checks only that function's source file.
    function.__qualname__ += f"_{_hash_dependencies(cast(FunctionType, function))}"
    kernel = CompiledFunction(function, targetoptions=dict(OPTIONS))
    with suppress(RuntimeError):  # No cache directory is writable.
        kernel.enable_caching()
    return cast(Function, kernel)


def _hash_dependencies(function: FunctionType) -> str:
    """Return a digest of what Numba compiles into `function`: its module's code and globals."""
    digest = hashlib.sha256(Path(__file__).read_bytes())
    digest.update(Path(function.__code__.co_filename).read_bytes())
    for value in function.__globals__.values():
        if isinstance(value, CompiledFunction):
            digest.update(value.py_func.__qualname__.encode())  # This ends in its own digest.
        elif isinstance(value, int | float | tuple | np.ndarray):
            digest.update(repr(np.asarray(value, object).tolist()).encode())
        elif isinstance(value, type) and issubclass(value, tuple):
            digest.update(repr(getattr(value, "_fields", ())).encode())
    return digest.hexdigest()[:16]
