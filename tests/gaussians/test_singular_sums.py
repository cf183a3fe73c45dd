import numpy as np
import pytest

from kwnb.gaussians._bures import nuclear_norms, root_trace


@pytest.mark.parametrize(
    "shape", [(70, 1, 1), (9, 2, 5), (40, 32, 32), (130, 17, 6), (8, 6, 61), (3, 90, 90), (5, 128, 128)]
)
@pytest.mark.parametrize("scale", [1e-60, 1, 1e100])
def test_stacked_singular_values_agree_with_lapack(shape, scale):
    rng = np.random.default_rng(0)
    stack = scale * rng.normal(size=shape) * np.exp(-2 * rng.random((shape[0], 1, 1)) * np.arange(shape[2]))
    stack[0], stack[1], stack[2] = 0, scale, scale * np.eye(*shape[1:])
    expected = np.linalg.svd(stack, compute_uv=False).sum(axis=1)
    np.testing.assert_allclose(nuclear_norms(stack), expected, rtol=1e-13)


@pytest.mark.slow
def test_the_trace_of_a_root_is_within_its_bound():
    rng = np.random.default_rng(0)
    for _ in range(400):
        rows, columns = (np.exp(-rng.choice([0, 0.02, 0.3]) * np.arange(n)) for n in rng.integers(1, 150, 2))
        M = (
            rng.normal(size=(len(rows), len(columns)))
            * np.outer(rows, columns)
            * 10.0 ** rng.integers(-30, 30)
        )
        value, error = root_trace(M @ M.T)
        assert abs(value - np.linalg.norm(M, "nuc")) <= error < 1e-5 * value
