from pathlib import Path

import pytest

from credibly import InputError, priors
from credibly.cli.options import parse_prior

PRIOR_TYPES = priors.Law | priors.DensityPrior


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Laplace", priors.Laplace()),
        (" LAPLACE ( ) ", priors.Laplace()),
        ("laplace(NONE)", priors.Laplace(None)),
        ("Laplace(.5)", priors.Laplace(0.5)),
        ("Laplace(+1E-05)", priors.Laplace(1e-5)),
        ("Laplace(100.005)", priors.Laplace(100.005)),
        ("Laplace(=２)", priors.Laplace(2)),
        ("student-t(3, scale = 2)", priors.StudentT(3, 2)),
        ("Student_T(03,,2,)", priors.StudentT(3, 2)),
        ("StudentT(scale=2, 3)", priors.StudentT(3, 2)),
        ("polya-tree(adaptive=true)", priors.PolyaTree(adaptive=True)),
        ("PolyaTree(adaptive=False)", priors.PolyaTree(adaptive=False)),
    ],
)
def test_parse_prior_valid_spelling_returns_prior(text, expected):
    actual = parse_prior(text, PRIOR_TYPES, "--prior")
    assert repr(actual) == repr(expected)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Series(1)",
        "Laplace(",
        "Laplace(1",
        "Laplace(1)(2)",
        "Laplace(1) + Laplace(2)",
        "Laplace(1 + 1)",
        "Laplace('1')",
        "Laplace(*[1])",
        "Laplace(**1)",
        "Laplace(width=1)",
        "Laplace(open('created', 'w'))",
        pytest.param(f"Laplace({'-' * 10_000}1)", id="deep nesting"),
    ],
)
def test_parse_prior_invalid_text_raises_without_evaluation(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"--prior cannot be .* Laplace\(scale=None\)"):
        parse_prior(text, PRIOR_TYPES, "--prior")
    assert not list(Path().iterdir())
