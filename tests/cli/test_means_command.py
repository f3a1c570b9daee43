import gzip
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import credibly as cr

COMMA_CSV = 'gène,effect,se\n007,0.25,1.5\nb,-7.5,1\n"c, d",,1\né,4.49,0.5\n'
SEMICOLON_CSV = "gène;effect;se\n007;0,25;1,5\nb;-7,5;1\nc, d;;1\né;4,49;0,5\n"
COLUMN_OPTIONS = ("--value", "effect", "--se", "se")


def parse_csv(text):
    return pd.read_csv(io.StringIO(text), dtype={"gène": str})


def write_input(content, name="in.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def test_means_specified_slab_matches_library_after_input_columns(run_cli):
    result = run_cli(
        "means",
        write_input(COMMA_CSV),
        *COLUMN_OPTIONS,
        "--level",
        0.8,
        "--slab",
        "student-t(3, scale=2)",
    )
    actual = parse_csv(result.stdout)
    input_frame = parse_csv(COMMA_CSV)
    with pytest.warns(cr.MissingValueWarning):
        posterior = cr.sparse_means(
            input_frame.effect, input_frame.se, slab=cr.priors.StudentT(3, 2)
        )
    expected = input_frame.join(posterior.summary(level=0.8)).assign(
        selected=[False, True, False, True]
    )
    pd.testing.assert_frame_equal(actual, expected)
    assert "Excluded for a missing value: 1 row" in result.stderr


@pytest.mark.parametrize(
    "content",
    [
        SEMICOLON_CSV,
        SEMICOLON_CSV.replace(";", "\t"),
        COMMA_CSV.encode("utf-8-sig"),
        COMMA_CSV.encode("utf-16"),
        COMMA_CSV.replace("\n", "\r\n").encode("windows-1252"),
        gzip.compress(COMMA_CSV.encode(), mtime=0),  # Parallel workers must get the same test id.
        "Effect sizes; first run\n\n" + COMMA_CSV,
        "effect,,\n,,\n" + COMMA_CSV.replace("b,", "\n,,\nb,") + "\n\n",
        COMMA_CSV.replace("\n", ",\n"),
        COMMA_CSV.replace(",,", ",#N/A,").replace("-", "−"),
    ],
)
def test_means_any_csv_dialect_gives_same_output(run_cli, content):
    assert run_cli("means", write_input(content), *COLUMN_OPTIONS) == run_cli(
        "means", write_input(COMMA_CSV), *COLUMN_OPTIONS
    )


@pytest.mark.parametrize("delimiter", [" ", "\t"])
def test_reader_r_row_names_preserve_column_alignment(run_cli, delimiter):
    text = '"effect" "se" "note"\n"1" 3 0 NA\n"2" 4 0 NA\n'.replace(" ", delimiter)
    assert parse_csv(run_cli("means", write_input(text), *COLUMN_OPTIONS).stdout)[
        "mean"
    ].tolist() == [3, 4]


def test_reader_missing_value_in_single_column_preserves_row(run_cli):
    result = run_cli("means", write_input('z\n1\n""\n\n3\n'), "--value", "z", "--se", 0)
    assert_allclose(parse_csv(result.stdout)["mean"], [1, np.nan, 3])


def test_reader_header_case_and_spacing_are_ignored(run_cli):
    result = run_cli(
        "means", write_input(COMMA_CSV.replace("effect,se", " EFFECT , Se")), *COLUMN_OPTIONS
    )
    assert (
        result.stdout.splitlines()[1:]
        == run_cli("means", write_input(COMMA_CSV), *COLUMN_OPTIONS).stdout.splitlines()[1:]
    )


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("z\n4,49\n-1\n", [], [4.49, -1]),
        ('z\n"1,234.5"\n2\n', [], [1234.5, 2]),
        ("z;w\n1.234,5;1\n", [], [1234.5]),
        ("z;w\n1,234;0,5\n1,2;1\n", [], [1.234, 1.2]),
        ("z\n1,234\n", ["--decimal", "point"], [1234]),
        ("z\n1,234\n", ["--decimal", "comma"], [1.234]),
    ],
)
def test_reader_decimal_separator_parses_expected_values(run_cli, content, options, expected):
    result = run_cli("means", write_input(content), "--value", "z", "--se", 0, *options)
    assert parse_csv(result.stdout)["mean"].tolist() == expected


@pytest.mark.parametrize("suffix", ["tsv", "xlsx", "parquet"])
def test_writer_any_format_round_trips(run_cli, suffix):
    expected = parse_csv(run_cli("means", write_input(COMMA_CSV), *COLUMN_OPTIONS).stdout)
    assert run_cli("means", "in.csv", *COLUMN_OPTIONS, "--out", f"out.{suffix}").stdout == ""
    actual = parse_csv(run_cli("means", f"out.{suffix}", *COLUMN_OPTIONS).stdout)
    assert actual["gène"].tolist() == ["007", "b", "c, d", "é"]
    assert_allclose(actual[["mean", "mean_input"]], expected[["mean", "mean"]])


def test_writer_formula_like_labels_are_escaped(run_cli):
    name = write_input("=id,z\n=1+1,-2\n@SUM(A1),3\n-,1\n")
    stdout = run_cli("means", name, "--value", "z", "--se", 1).stdout
    actual = [line.split(",")[:2] for line in stdout.splitlines()]
    assert actual == [["'=id", "z"], ["'=1+1", "-2"], ["'@SUM(A1)", "3"], ["-", "1"]]
    run_cli("means", name, "--value", "z", "--se", 1, "--out", "out.xlsx")
    assert (
        run_cli("means", "out.xlsx", "--value", "z", "--se", 1)
        .stdout.splitlines()[1]
        .startswith("'=1+1")
    )


@pytest.mark.parametrize("name", ["plot.png", "plot.svg", "plot.pdf"])
def test_plot_repeated_command_gives_identical_bytes(run_cli, name):
    figure_bytes = []
    for _ in range(2):
        assert (
            run_cli("means", write_input(COMMA_CSV), *COLUMN_OPTIONS, "--plot", name).exit_code == 0
        )
        figure_bytes.append(Path(name).read_bytes())
    assert figure_bytes[0] == figure_bytes[1]
    assert len(figure_bytes[0]) > 5000


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", [], "file is empty"),
        ("effect,se\n", [], "no rows"),
        ("a,b\n1,2\n", [], "no column 'effect' or 'se'. The columns are 'a', 'b'"),
        ("effect,se,se\n1,1,1\n", [], "2 columns are named 'se'"),
        ("title\n\neffect,se\n1,1\nhigh,1\n", [], "row 5 is 'high'"),
        ("effect,se\n1,1\n\n2,-3\n", [], "Column 'se' must not be negative, but row 4 is -3"),
        ("effect,se\ninf,1\n", [], "Column 'effect' must be finite, but row 2"),
        ("effect;se\n1,234;1\n", [], "--decimal"),
        ("effect,se\n1,1\n1,5,1\n", [], "Row 3 has more cells (3)"),
        ("id,effect,se\na,1,1\nTotal,1,1\n", [], "Row 3, 'Total'"),
        ('effect,se\n"1,1\n', [], "unclosed quote"),
        (b"PK\x03\x04 not really", [], "workbook cannot be read"),
        (b"\x1f\x8b not really", [], "cannot be read"),
        (COMMA_CSV, ["--out", "in.csv"], "is the input"),
        (COMMA_CSV, ["--out", "out.csv", "--plot", "missing/p.png"], "existing directory"),
        (COMMA_CSV, ["--level", 95], "--level must be"),
        (COMMA_CSV, ["--fdr", "few"], "--fdr"),
        (COMMA_CSV, ["--slab", "print(1)"], "Laplace(scale=None)"),
        (COMMA_CSV, ["--size-prior", "Binomial(7)"], "weight of Binomial"),
    ],
)
def test_means_invalid_input_prints_one_error_and_writes_nothing(
    run_cli, content, options, message
):
    input_bytes = Path(write_input(content)).read_bytes()
    result = run_cli("means", "in.csv", *COLUMN_OPTIONS, *options)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
    assert [path.read_bytes() for path in Path().iterdir()] == [input_bytes]


def test_means_closed_output_pipe_prints_no_traceback(rng):
    values = "\n".join(["z", *map(str, np.round(rng.normal(size=5000), 3))])
    command = f'"{sys.executable}" -m credibly means - --value z --se 1 | head -1'
    result = subprocess.run(command, shell=True, input=values, capture_output=True, text=True)
    assert result.stdout.startswith("z,mean,")
    assert "Traceback" not in result.stderr
    assert "Error" not in result.stderr


@pytest.mark.parametrize("kind", ["effects", "volcano", "histogram"])
def test_means_replicate_columns_match_library(run_cli, rng, kind):
    frame = pd.DataFrame(rng.normal(size=(80, 6)).round(3)).add_prefix("s")
    frame.iloc[:6, :3] += 7
    frame.rename_axis("gene").to_csv("in.csv")
    options = ("--treatment", "S[012]", "--control", "s3,s4", "s5", "--paired", "--threshold", 2)
    result = run_cli("means", "in.csv", *options, "--plot", "p.svg", "--plot-kind", kind)
    posterior = cr.compare_means(frame.iloc[:, :3], frame.iloc[:, 3:], paired=True)
    assert_allclose(result.parse_table()["mean"], posterior.mean(), atol=1e-9)
    assert np.flatnonzero(result.parse_table()["selected"]).tolist() == list(range(6))
    assert "6 selected at 5% FDR" in Path("p.svg").read_text("utf-8")


def test_means_df_and_center_options_match_library(run_cli, rng):
    frame = pd.DataFrame({"effect": rng.normal(5, 1, 40), "se": rng.uniform(1, 2, 40), "n": 4})
    frame.to_csv("in.csv", index=False)
    expected = cr.sparse_means(frame.effect, frame.se, 4, "estimate").mean()
    for df in ("n", 4):
        result = run_cli("means", "in.csv", *COLUMN_OPTIONS, "--df", df, "--center", "estimate")
        assert_allclose(result.parse_table()["mean"], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--treatment effect", "Pass --value"),
        ("--treatment effect --control se --value se", "Pass --value"),
        ("--treatment effect --control se", "one replicate"),
        ("--treatment e* --control *e*", "named twice"),
        ("--treatment effect --control z*", "no column 'z*'"),
        ("--value effect --se se --df 0", "df must be"),
    ],
)
def test_means_invalid_replicate_options_report_error(run_cli, options, message):
    assert message in run_cli("means", write_input(COMMA_CSV), *options.split()).get_error()
