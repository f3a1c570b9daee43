"""The `credibly` command: table input, and table and plot output. It implements no statistics."""

import atexit
import gc
import sys
from collections.abc import Sequence

lazy from credibly.cli.app import run_app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line with `arguments`, or with `sys.argv` if `arguments` is `None`."""
    if arguments is None:
        # The process runs only this command. Imports allocate many objects and no garbage, and
        # cycle collection, during the imports and at exit, would take a quarter of a short run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    try:
        run_app(arguments)
    except KeyboardInterrupt:
        sys.exit(130)
