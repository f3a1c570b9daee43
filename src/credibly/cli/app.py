"""Subcommand registration, and the mapping from exceptions to exit statuses."""

import sys
import warnings
from collections.abc import Sequence

from cyclopts import App, CycloptsError

from credibly import ConvergenceError, InputError, MissingValueWarning, __version__
from credibly.cli.commands import align, cox, curve, denoise, density, gam, means, regress
from credibly.cli.output import print_to_stderr

app = App(
    name="credibly",
    help="Fast Bayesian nonparametrics, with intervals that cover.",
    version=__version__,
    result_action="return_value",
)
for command in (
    means.run_means,
    regress.run_regress,
    curve.run_curve,
    gam.run_gam,
    denoise.run_denoise,
    density.run_density,
    cox.run_cox,
    align.run_align,
):
    app.command(command, name=command.__name__.removeprefix("run_"))


def run_app(arguments: Sequence[str] | None = None) -> None:
    """Run a subcommand.

    Exit with status 1 on non-convergence, 2 on invalid input and 141 on a closed output pipe.
    """
    try:
        # The fit report already counts the incomplete rows.
        with warnings.catch_warnings(action="ignore", category=MissingValueWarning):
            app(arguments, exit_on_error=False, print_error=False)
    except BrokenPipeError:
        sys.exit(141)
    except (InputError, CycloptsError, ConvergenceError) as error:
        print_to_stderr(f"credibly: {error}")
        sys.exit(1 if isinstance(error, ConvergenceError) else 2)
