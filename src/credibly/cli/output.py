"""Output of a subcommand's result table, figure and fit report."""

import io
import os
import shutil
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

lazy import matplotlib
lazy import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy from matplotlib.figure import Figure

import credibly as cr
from credibly._core import check_number, escape_controls
from credibly.cli.options import CommonOptions
lazy from credibly.cli.tables.column import Column
lazy from credibly.cli.tables.table import InputTable
lazy from credibly.cli.tables.writers import encode_table
lazy from credibly.plots.axes import FIGURE_SIZE

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def print_to_stderr(text: str) -> None:
    """Print `text` to standard error, escaping every control character except the newline."""
    print(escape_controls(text), file=sys.stderr)


class ResultWriter:
    """Validates the output options before the fit, and writes only when all output is ready."""

    def __init__(self, input_path: Path, options: CommonOptions) -> None:
        check_number(options.level, "--level", 0, 1)
        check_number(options.seed, "--seed", closed=True)
        if options.replications is not None:
            if not options.check:
                raise cr.InputError(
                    f"--replications {options.replications} sets the number of refits for --check. "
                    "Add --check, or omit --replications."
                )
            check_number(options.replications, "--replications", 2, closed=True)
        if options.out:
            _check_output_path(options.out, "--out", TABLE_SUFFIXES, input_path)
        if options.plot:
            _check_output_path(options.plot, "--plot", FIGURE_SUFFIXES, input_path)
        self._options = options

    def write_results(
        self,
        posterior: Any,
        results: Mapping[str, Any],
        *,
        input_table: InputTable | None = None,
        report: str | None = None,
        plot: Callable[..., object] | None = None,
    ) -> None:
        """Write the table, the figure and the report.

        Parameters
        ----------
        posterior
            The fit, whose coverage --check estimates.
        results
            The result columns, by name.
        input_table
            A table whose columns precede `results`.
        report
            The text for standard error. The default is `repr(posterior)`.
        plot
            Called as `plot(ax, level=level)`. The default is `posterior.plot`.
        """
        options = self._options
        report = report or repr(posterior)
        suffix = options.out.suffix.lower() if options.out else ".csv"
        columns = [_build_column(name, values) for name, values in results.items()]
        names = set(results)
        for index, column in enumerate(input_table.export_columns() if input_table else ()):
            name = column.name
            while name in names:
                name += "_input"
            # Only Parquet needs distinct names, and it restores an unnamed index as an index.
            if suffix == ".parquet" and not (column.is_index and not name):
                names.add(name)
            if name != column.name:
                report += f"\n  Input column {column.name!r} is written as {name!r}."
            columns.insert(index, replace(column, name=name))
        table_bytes = encode_table(columns, suffix)
        if options.check:
            report += f"\n{_estimate_coverage(posterior, options)!r}"
        contents = {options.out: table_bytes} if options.out else {}
        if options.plot:
            contents[options.plot] = _render_figure(
                plot or posterior.plot, options.level, options.plot.suffix.lower()
            )
        _write_atomically(contents)
        try:
            if not options.out:
                _write_to_stdout(table_bytes)
        except BrokenPipeError:
            print_to_stderr(report)
            raise
        print_to_stderr(report)


def _build_column(name: str, values: Any) -> Column:
    array = pa.array(pd.Series(values))
    return Column(name, pa.chunked_array(array).combine_chunks(), np.arange(0))


def _write_to_stdout(table_bytes: bytes) -> None:
    if sys.stdout.isatty():
        table_bytes = escape_controls(table_bytes.decode()).encode()
    try:
        sys.stdout.buffer.write(table_bytes)
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python flushes standard output at exit, which would raise the same error again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise cr.InputError(
            f"Standard output cannot be written: {error.strerror}. Redirect it to another file."
        ) from None


def _check_output_path(
    path: Path, option: str, suffixes: tuple[str, ...], input_path: Path
) -> None:
    if path.exists() and input_path.exists() and path.samefile(input_path):
        raise cr.InputError(
            f"{option} {path} is the input file, which would be overwritten. Pass another path."
        )
    if path.suffix.lower() not in suffixes:
        raise cr.InputError(f"{option} {path} must end in one of {', '.join(suffixes)}.")
    if path.is_dir() or not path.parent.is_dir():
        raise cr.InputError(f"{option} {path} must name a file in an existing directory.")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise cr.InputError(f"{option} {path} is not a writable file. Pass another path.")


def _estimate_coverage(posterior: Any, options: CommonOptions) -> object:
    # The coverage report already counts the failed refits.
    with warnings.catch_warnings(action="ignore", category=cr.study.FailedRunWarning):
        return cr.study.check(
            posterior,
            replications=options.replications or 100,
            level=options.level,
            rng=options.seed,
        )


def _render_figure(plot: Callable[..., object], level: float, suffix: str) -> bytes:
    figure = Figure(FIGURE_SIZE, layout="constrained")
    plot(figure.add_subplot(), level=level)
    # Omitting the timestamp and fixing the SVG identifiers makes the bytes reproducible.
    metadata = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}.get(suffix)
    with matplotlib.rc_context({"svg.hashsalt": "credibly"}):
        figure.savefig(buffer := io.BytesIO(), format=suffix[1:], dpi=150, metadata=metadata)
    return buffer.getvalue()


def _write_atomically(contents: Mapping[Path, bytes]) -> None:
    """Write a temporary file in each target's directory, and rename them once all are written."""
    temporary_paths = {
        path: path.resolve().with_name(f".credibly-{os.getpid()}{path.suffix}") for path in contents
    }
    try:
        for path, temporary_path in temporary_paths.items():
            temporary_path.touch()
            if path.exists():
                _copy_permissions(path, temporary_path)
            temporary_path.write_bytes(contents[path])
        for path, temporary_path in temporary_paths.items():
            temporary_path.replace(path.resolve())
    except OSError as error:
        raise cr.InputError(
            f"{path} cannot be written: {error.strerror}. No file was changed. Pass another path."
        ) from None
    finally:
        for temporary_path in filter(Path.exists, temporary_paths.values()):
            temporary_path.unlink()


def _copy_permissions(source: Path, target: Path) -> None:
    status = source.stat()
    # Only root may change the owner, and Windows has neither owner nor group.
    with suppress(PermissionError, AttributeError):
        os.chown(target, -1, status.st_gid)
        os.chown(target, status.st_uid, -1)
    shutil.copymode(source, target)
