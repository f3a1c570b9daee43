"""Checkpoint files, in JSON Lines: a header with the study's settings, then one line per run."""

import json
import math
from pathlib import Path
from typing import Any, BinaryIO

from credibly._core import InputError
from credibly.study.replication import RunRecord

FORMAT_NAME, FORMAT_VERSION = "credibly study", 1


def open_checkpoint(
    path: Path, settings: dict[str, Any], *, use_recorded_seed: bool
) -> tuple[int, list[RunRecord], BinaryIO]:
    """Return the study's seed, the recorded runs, and the file, opened for appending.

    With `use_recorded_seed`, the seed in an existing file overrides `settings["seed"]`.
    """
    try:
        content = path.read_bytes() if path.exists() else b""
        # If the process was killed, the last line may be truncated.
        complete_lines = content[: content.rfind(b"\n") + 1]
        header, records = _parse_checkpoint(path, complete_lines) if content else (settings, [])
        # Version 0.1.0 did not record the arguments.
        header.setdefault("arguments", settings["arguments"])
        for name, value in settings.items():
            if header.get(name) != value and not (use_recorded_seed and name == "seed"):
                raise InputError(
                    f"checkpoint {path} has {name} {header.get(name)}, but this study has "
                    f"{value}. Use the same settings, or another file."
                )
        file = path.open("ab", buffering=0)
    except OSError as error:
        raise InputError(
            f"checkpoint {path} cannot be opened: {error.strerror}. Pass another path."
        ) from None
    file.truncate(len(complete_lines))
    if not content:
        _write_line(file, {"format": FORMAT_NAME, "version": FORMAT_VERSION, **settings})
    return int(header["seed"]), records, file


def append_record(file: BinaryIO, record: RunRecord) -> None:
    """Write one run. JSON has no infinity or NaN, so those values are written as strings."""
    values = {
        name: value if math.isfinite(value) else str(value) for name, value in record.values.items()
    }
    _write_line(file, record._asdict() | {"values": values})


def _write_line(file: BinaryIO, entries: dict[str, Any]) -> None:
    file.write(json.dumps(entries).encode() + b"\n")


def _parse_checkpoint(path: Path, content: bytes) -> tuple[dict[str, Any], list[RunRecord]]:
    """Return the header and the runs."""
    try:
        header, *lines = map(json.loads, content.splitlines())
        if (header["format"], header["version"]) == (FORMAT_NAME, FORMAT_VERSION):
            return header, [
                RunRecord(**line)._replace(
                    values={name: float(value) for name, value in line["values"].items()}
                )
                for line in lines
            ]
    except ValueError, KeyError, TypeError, AttributeError:
        pass
    raise InputError(
        f"{path} is not a checkpoint of format version {FORMAT_VERSION}, and was not modified. "
        "Pass another path as checkpoint."
    )
