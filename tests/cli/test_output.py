"""Output files and streams: the input is safe, and failures give one message."""

import errno
import io
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

CONTENT = "id,y\na\x1b[2J,1.5\nb,-7\nc,0.25\n"
MEANS_OPTIONS = ("--value", "y", "--se", "1")


@pytest.fixture(autouse=True)
def _write_input(run_cli):
    Path("in.csv").write_text(CONTENT)


def test_out_same_file_as_standard_input_is_refused(run_cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CONTENT.encode())))
    assert "is the input" in run_cli("means", "-", *MEANS_OPTIONS, "--out", "in.csv").get_error()
    assert Path("in.csv").read_text() == CONTENT


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits.")
def test_out_existing_file_keeps_permissions_and_link(run_cli):
    (target := Path("private.csv")).touch(0o600)
    Path("out.csv").symlink_to(target)
    assert run_cli("means", "in.csv", *MEANS_OPTIONS, "--out", "out.csv").exit_code == 0
    assert target.stat().st_mode & 0o777 == 0o600
    assert target.read_text().startswith("id,y,mean")


def test_out_full_disk_gives_one_message_and_keeps_file(run_cli, monkeypatch):
    def fail_to_write(path, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("out.csv").write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", fail_to_write)
    assert "No space" in run_cli("means", "in.csv", *MEANS_OPTIONS, "--out", "out.csv").get_error()
    assert sorted(path.read_text() for path in Path().iterdir()) == ["earlier", CONTENT]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="There is no full device.")
def test_stdout_full_disk_gives_one_message():
    command = [sys.executable, "-m", "credibly", "means", "in.csv", *MEANS_OPTIONS]
    with Path("/dev/full").open("wb") as device:
        result = subprocess.run(command, stdout=device, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "No space left" in result.stderr


def test_seed_negative_gives_one_message(run_cli):
    assert "--seed must" in run_cli("means", "in.csv", *MEANS_OPTIONS, "--seed=-1").get_error()


def test_stdout_control_characters_are_escaped_only_on_terminal(run_cli, monkeypatch):
    assert "a\x1b[2J," in run_cli("means", "in.csv", *MEANS_OPTIONS).stdout
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert r"a\x1b[2J," in run_cli("means", "in.csv", *MEANS_OPTIONS).stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "means --value y\x1b --se 1",
        "curve --x x\x07 --y y\x1b",
        "curve --x x\x07 --y y\x1b --period 9",
        "regress --y y\x1b --slab Normal(1)",
        "cox --time x\x07 --event e",
        "cox --time x\x07 --event e --formula 1 --strata g",
    ],
)
def test_plot_control_characters_in_labels_are_escaped(run_cli, rng, arguments):
    rows = (f"{k + 1},{rng.normal():.2f},{k % 3 > 0:d},lev\x01{k % 2}\n" for k in range(30))
    Path("in.csv").write_text("x\x07,y\x1b,e,g\n" + "".join(rows))
    command, *options = arguments.split(" ")
    result = run_cli(command, "in.csv", *options, "--plot", "plot.svg")
    assert result.stderr.replace("\n", "").isprintable()
    assert ElementTree.parse("plot.svg").getroot().tag.endswith("svg")
