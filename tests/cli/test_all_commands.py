"""Behavior common to all subcommands: file formats, errors, --check and interruption."""

import gzip
import io
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

COMMANDS = {
    "means": "--value débit --se 1",
    "regress": "--y débit --x dose lieu --slab Normal(1)",
    "curve": "--x day --y débit",
    "gam": "--formula débit~s(day)+lieu",
    "denoise": "--value débit",
    "density": "--value débit --prior Histogram",
    "cox": "--time dose --event event --formula débit+lieu",
    "align": "--reference dose --delayed débit",
}


def build_frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "lieu": rng.choice(["Orléans", "Besançon"], 40),
            "day": pd.date_range("2024-01-05", periods=40),
            "dose": rng.uniform(1, 9, 40).round(2),
            "event": rng.integers(2, size=40),
            "débit": rng.normal(size=40).round(2),
        }
    )
    return frame.assign(débit=frame["débit"].mask(frame.index == 7))


def format_csv(**options):
    return build_frame().to_csv(index=False, **options)


def write_to_bytes(write):
    write(buffer := io.BytesIO(), index=False)
    return buffer.getvalue()


ENCODERS = {
    "semicolons": lambda: format_csv(sep=";", decimal=",", date_format="%d.%m.%Y").encode("cp1252"),
    "tabs in UTF-16": lambda: format_csv(sep="\t", lineterminator="\r\n").encode("utf-16"),
    "a title": lambda: ("Débit, by dose; 2024\n\n" + format_csv(na_rep="NA")).encode("utf-8-sig"),
    "padding": lambda: ("Results,,,,\n,,,,\n" + format_csv().replace("\nO", "\n,,,,\nO")).encode(),
    "gzip": lambda: gzip.compress(format_csv(na_rep="#N/A", date_format="%d %b %Y").encode()),
    "xlsx": lambda: write_to_bytes(build_frame().to_excel),
    "Parquet": lambda: write_to_bytes(build_frame().to_parquet),
}


def parse_results(result):
    """Return the output table, without the input columns whose text depends on the format."""
    assert result.exit_code == 0, result.stderr
    table = pd.read_csv(io.StringIO(result.stdout))
    return table.drop(columns=["day", "dose", "débit"]) if "lieu" in table else table


@pytest.mark.parametrize("command", COMMANDS)
def test_command_any_file_format_gives_same_table(run_cli, command, monkeypatch):
    Path("clean.csv").write_text(format_csv(), "utf-8")
    options = COMMANDS[command].split()
    expected = parse_results(run_cli(command, "clean.csv", *options))
    for name, encode in ENCODERS.items():
        Path("input").write_bytes(encode())
        pd.testing.assert_frame_equal(
            parse_results(run_cli(command, "input", *options)), expected, obj=name
        )
    uppercase_csv = format_csv(header=[f" {name.upper()} " for name in build_frame()]).encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(uppercase_csv)))
    actual = pd.read_csv(io.StringIO(run_cli(command, "-", *options).stdout))
    pd.testing.assert_series_equal(actual["mean"], expected["mean"])


@pytest.mark.parametrize("command", COMMANDS)
def test_command_invalid_input_or_output_path_reports_error(run_cli, command):
    options = COMMANDS[command].split()
    frame = build_frame().astype({"débit": object})
    frame.loc[3, "débit"] = "high"
    frame.to_csv("in.csv", index=False)
    assert "row 5 is 'high'" in run_cli(command, "in.csv", *options).stderr
    assert "is the input" in run_cli(command, "in.csv", *options, "--out", "./in.csv").stderr
    frame.drop(columns="débit").to_csv("in.csv", index=False)
    assert "'lieu', 'day', 'dose', 'event'" in run_cli(command, "in.csv", *options).stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_command_check_option_reports_coverage(run_cli, command):
    Path("in.csv").write_text(format_csv(), "utf-8")
    result = run_cli(command, "in.csv", *COMMANDS[command].split(), "--check", "--replications", 2)
    assert "Coverage at 95%, in 2 refits" in result.stderr


def test_workbook_output_date_column_preserves_type(run_cli):
    Path("in.csv").write_text(format_csv(), "utf-8")
    run_cli("denoise", "in.csv", "--value", "dose", "--out", "out.xlsx")
    day = (
        CalamineWorkbook.from_path("out.xlsx")
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()[1][1]
    )
    assert pd.Timestamp(day.isoformat()) == pd.Timestamp("2024-01-05")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to a subprocess.")
def test_command_sigint_exits_without_output(tmp_path):
    command = [sys.executable, "-m", "credibly", "density", "-", "--value", "x", "--out", "out.csv"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        process.stdin.write(b"x\n" + b"1\n" * 10**6)  # Blocks until the command reads stdin.
        process.send_signal(signal.SIGINT)
        assert process.communicate() == (b"", b"")
    assert process.returncode in (130, -signal.SIGINT)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("curve --x day --y débit", ["day", "débit"]),
        ("curve --x dose --y débit --period 9", ["dose", "débit"]),
        ("density --value dose --prior Histogram", ["dose", "density"]),
        ("density --value dose --prior Histogram --cdf", ["dose", "probability"]),
    ],
)
def test_plot_named_columns_label_axes(run_cli, arguments, expected):
    Path("in.csv").write_text(format_csv(), "utf-8")
    run_cli(*arguments.split(), "in.csv", "--plot", "plot.svg")
    # Matplotlib writes each text element to an SVG comment.
    svg = Path("plot.svg").read_text("utf-8")
    assert [label for label in expected if f"<!-- {label} -->" in svg] == expected


def test_help_imports_no_heavy_dependency():
    script = (
        "import sys; from credibly.cli import main; main(['--help']); main(['cox', '--help']); "
        "print([name for name in ('matplotlib', 'numba', 'pandas') if name in sys.modules])"
    )
    actual = subprocess.check_output([sys.executable, "-c", script])
    assert actual.splitlines()[-1] == b"[]"
