"""Run every subcommand of the installed credibly package in a temporary directory."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

COMMANDS = [
    "means --value y --se 0.1 --check --replications 5",
    "means --value y --se 0.1 --slab Cauchy",
    "regress --y y --x time z",
    "curve --x time --y y",
    "gam --formula y~s(time)",
    "denoise --value y",
    "density --value time",
    "cox --time time --event event --formula z",
    "align --reference y --delayed z",
]

os.environ["PYTHONWARNINGS"] = "error::RuntimeWarning"
rng = np.random.default_rng(0)
t = np.arange(200)
y, z = rng.normal(np.exp(-((t - [[90], [100]]) ** 2) / 200), 0.1)
table = pd.DataFrame({"time": rng.gamma(2, size=200), "event": t % 3 > 0, "y": y, "z": z})
executable = Path(sys.executable).with_name("credibly")
with tempfile.TemporaryDirectory() as directory:
    table.to_csv(Path(directory, "in.csv"), index=False)
    for name, *options in map(str.split, COMMANDS):
        table_path, figure_path = Path(directory, f"{name}.xlsx"), Path(directory, f"{name}.png")
        options += ["--out", table_path.name, "--plot", figure_path.name]
        subprocess.run([executable, name, "in.csv", *options], cwd=directory, check=True)
        assert pd.read_excel(table_path, engine="calamine")["mean"].notna().all()
        assert figure_path.stat().st_size > 1000
