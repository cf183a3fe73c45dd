"""The BLAS and LAPACK wrappers hand over bare addresses, so they must refuse any other array."""

import _thread
import threading

import numpy as np
import pytest

from kwnb._support import _lapack

ON_ONE = ["singular_values", "thin_svd", "eigenvalues", "semidefinite_factor"]
ON_TWO = ["lower_times", "times_upper", "solve_lower", "add_square"]
UNSAFE = {
    "float32": lambda M: M.astype(np.float32),
    "integers": lambda M: M.astype(np.int64),
    "big-endian": lambda M: M.astype(">f8"),
    "Fortran order": np.asfortranarray,
    "a strided view": lambda M: np.repeat(M, 2, axis=1)[:, ::2],
    "one axis": np.ravel,
}


def square(n=4):
    return np.eye(n) + 0.1


def frozen(M):
    M.flags.writeable = False
    return M


@pytest.mark.parametrize("spoil", UNSAFE.values(), ids=UNSAFE)
@pytest.mark.parametrize("name, size", [*((n, 1) for n in ON_ONE), *((n, 2) for n in ON_TWO)])
def test_an_unsafe_array_is_refused_untouched(name, size, spoil):
    for position in range(size):
        arrays = [spoil(square()) if k == position else square() for k in range(size)]
        before = [array.copy() for array in arrays]
        with pytest.raises(TypeError, match="float64 matrix"):
            getattr(_lapack, name)(*arrays)
        assert all(map(np.array_equal, arrays, before))


@pytest.mark.parametrize("name", ON_TWO)
def test_shapes_must_agree(name):
    with pytest.raises(ValueError, match="shape"):
        getattr(_lapack, name)(square(3), square(4))


@pytest.mark.parametrize("name", ["eigenvalues", "semidefinite_factor"])
def test_a_symmetric_matrix_must_be_square(name):
    with pytest.raises(ValueError, match="shape"):
        getattr(_lapack, name)(np.ones((4, 3)))


def test_only_what_is_written_must_be_writable():
    L, B = np.tril(square()), square()
    assert _lapack.solve_lower(frozen(L), B.copy()) == pytest.approx(np.linalg.solve(L, B))
    with pytest.raises(ValueError, match="read-only"):
        _lapack.solve_lower(L, frozen(B))


def test_ctrl_c_ends_the_wait_for_a_long_call(ctrl_c):
    started, release, ended = threading.Event(), threading.Event(), threading.Event()

    def native():
        started.set()
        release.wait(60)
        ended.set()

    threading.Thread(target=lambda: started.wait(60) and _thread.interrupt_main()).start()
    with pytest.raises(KeyboardInterrupt):
        _lapack.large_call(native, 10**7)
    assert not ended.is_set()
    release.set()
    assert _lapack.large_call(lambda: 7, 10**7) == 7
    with pytest.raises(ZeroDivisionError):
        _lapack.large_call(lambda: 1 / 0, 10**7)
