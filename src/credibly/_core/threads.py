"""Single-threaded linear algebra.

NumPy and SciPy each ship a BLAS whose threads spin between calls. The matrices here are small and
calls alternate between the two libraries, so the thread pools contend and a fit takes 15 times
longer.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

lazy from scipy.linalg import lapack
lazy from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_active_count = 0


@cache
def _get_controller() -> ThreadpoolController:
    _ = lapack.__name__  # The controller finds only the BLAS libraries that are already loaded.
    return ThreadpoolController()


def _release_control() -> None:
    """Let another thread set the count. threadpoolctl reserves that until a `with` block ends."""
    with _get_controller().limit(limits=None):
        pass


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, as a context manager or decorator.

    The limit is process-wide, so the last caller to exit restores the previous thread count.
    """
    global _active_count
    with _lock:
        if not _active_count:
            limiter = _get_controller().limit(limits=1, user_api="blas")
            _limit.callback(limiter.restore_original_limits)
            _release_control()
        _active_count += 1
    try:
        yield
    finally:
        with _lock:
            _active_count -= 1
            if not _active_count:
                _limit.close()
                _release_control()
