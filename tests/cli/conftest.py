import io
from typing import NamedTuple

import pandas as pd
import pytest

from credibly.cli import main


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    def parse_table(self, **options):
        assert self.exit_code == 0, self.stderr
        return pd.read_csv(io.StringIO(self.stdout), **options)

    def get_error(self):
        assert (self.exit_code, self.stdout, self.stderr.count("\n")) == (2, "", 1)
        return self.stderr


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """Return a function that runs the command line in an empty temporary directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as error:
            return CommandResult(error.code, *capsys.readouterr())
        return CommandResult(0, *capsys.readouterr())

    return run_command
