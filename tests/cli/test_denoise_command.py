import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import credibly as cr


@pytest.mark.parametrize(
    ("options", "prior"),
    [([], None), (["--prior", "SparseWavelet(moments=2)"], cr.priors.SparseWavelet(moments=2))],
)
def test_denoise_missing_sample_matches_library_after_input_columns(run_cli, options, prior, rng):
    input_frame = pd.DataFrame(
        {"time": range(60), "volts": np.round(rng.normal(size=60) + 9 * (np.arange(60) > 20), 2)}
    )
    input_frame.loc[7, "volts"] = np.nan
    input_frame.to_csv("in.csv", index=False)
    result = run_cli("denoise", "in.csv", "--value", "volts", "--plot", "p.png", *options)
    with pytest.warns(cr.MissingValueWarning):
        posterior = cr.denoise(input_frame.volts, prior=prior, rng=0)
    assert_allclose(pd.read_csv(io.StringIO(result.stdout)), input_frame.join(posterior.summary()))
    assert Path("p.png").stat().st_size > 5000
