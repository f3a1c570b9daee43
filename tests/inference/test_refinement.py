import math

import pytest

from credibly.inference.refinement import BasisTrial, select_basis_size


@pytest.mark.parametrize(
    ("needed_size", "min_gain", "expected_sizes", "is_underresolved"),
    [
        (10, -math.inf, [16], False),
        (50, -math.inf, [16, 32, 64], False),
        (500, -math.inf, [16, 32, 64, 100], True),
        (500, 1.0, [16, 32], True),
    ],
)
def test_select_basis_size_doubles_until_resolved_or_limited(
    needed_size, min_gain, expected_sizes, is_underresolved
):
    def run_trial(size, previous_sizes):
        sizes = [*previous_sizes, size]
        return BasisTrial(sizes, size, math.log(size), size < needed_size, sizes, min_gain)

    actual = select_basis_size(run_trial, 16, 100, [])
    assert actual.fit == expected_sizes
    assert actual.is_underresolved == is_underresolved
