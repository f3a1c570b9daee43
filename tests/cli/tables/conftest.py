from pathlib import Path

import pytest

from credibly.cli.options import CommonOptions
from credibly.cli.tables.readers import read_table

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "data" / "tables"


@pytest.fixture
def read_input(tmp_path):
    """Return a function that reads text, bytes or the `Path` of a file in `FIXTURE_DIRECTORY`."""

    def read(content, *names, **options):
        if isinstance(content, Path):
            content = (FIXTURE_DIRECTORY / content).read_bytes()
        (path := tmp_path / "input").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return read_table(path, names, CommonOptions(**options))

    return read
