"""By every route, the loss's first derivative is right and its second is refused."""

import numpy as np
import pytest
import torch
from tensors import KERNELS, LargestAllocation, batches, cauchy, kernel_name, seeded
from torch.func import grad, hessian, jacfwd, jacrev, jvp

from kwnb.torch import loss

# PyTorch's forward mode loads rules of its own that it has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("kernel", [None, *KERNELS, cauchy], ids=kernel_name)
def test_gradcheck(kernel, labelled):
    x, y = (rows.requires_grad_() for rows in batches(13, 16))
    labels = (np.arange(13) % 2, np.arange(16) % 3) if labelled else ()
    assert torch.autograd.gradcheck(
        lambda x, y: loss(x, y, *labels, kernel=kernel, block_size=4, generator=seeded()),
        (x, y),
        fast_mode=True,
    )


def with_graph(f, x):
    return torch.autograd.grad(f(x), x, create_graph=True)[0]


FIRST = {
    "create_graph": lambda f, x, v: (with_graph(f, x.requires_grad_()) * v).sum(),
    "grad": lambda f, x, v: (grad(f)(x) * v).sum(),
    "jacrev": lambda f, x, v: (jacrev(f)(x) * v).sum(),
    "jacfwd": lambda f, x, v: (jacfwd(f, randomness="same")(x) * v).sum(),
    "jvp": lambda f, x, v: jvp(f, (x,), (v,))[1],
    "functional.jvp": lambda f, x, v: torch.autograd.functional.jvp(f, x, v)[1],
}
SECOND = {
    "create_graph": lambda f, x, v: FIRST["create_graph"](f, x, v).backward(),
    "functional.hvp": torch.autograd.functional.hvp,
    "jacfwd of jacrev": lambda f, x, v: jacfwd(jacrev(f), randomness="same")(x),
    "jacrev of jacrev": lambda f, x, v: jacrev(jacrev(f))(x),
    "jvp of grad": lambda f, x, v: jvp(grad(f), (x,), (v,)),
    "grad of jvp": lambda f, x, v: grad(lambda at: jvp(f, (at,), (v,))[1])(x),
    "jvp of jvp": lambda f, x, v: jvp(lambda at: jvp(f, (at,), (v,))[1], (x,), (v,)),
}


@pytest.fixture(params=[False, True], ids=["plain", "labelled"])
def problem(request):
    """The loss as a function of x, a point, and a direction."""
    x, y, v = torch.randn(3, 16, 3, generator=seeded()).double()
    labels = (torch.arange(16) % 2, torch.arange(16) % 3) if request.param else ()
    return lambda at: loss(at, y.to(at.dtype), *labels, generator=seeded()), x + 1, v


@pytest.mark.parametrize("dtype, rtol", [(torch.float32, 1e-4), (torch.float64, 1e-6)])
@pytest.mark.parametrize("route", FIRST)
def test_a_first_derivative_is_the_finite_difference(problem, route, dtype, rtol):
    f, x, v = problem
    expected = (f(x + 1e-6 * v) - f(x - 1e-6 * v)).item() / 2e-6
    assert FIRST[route](f, x.to(dtype), v.to(dtype)).item() == pytest.approx(expected, rel=rtol)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("route", SECOND)
def test_a_second_derivative_is_refused(problem, route, dtype):
    f, x, v = problem
    with pytest.raises(RuntimeError, match="has no second derivative"):
        SECOND[route](f, x.to(dtype), v.to(dtype))


def test_hessian_is_refused(problem):
    """PyTorch itself refuses it, at the shuffle."""
    f, x, _ = problem
    with pytest.raises(RuntimeError):
        hessian(f)(x)


def test_double_precision_takes_memory_in_proportion_to_the_batch():
    """On CUDA, the backward pass of `cdist` holds every feature of every pair of rows."""
    x, y = (rows.requires_grad_() for rows in batches(256, 256, 200))
    with LargestAllocation() as largest:
        loss(x, y, generator=seeded()).backward()
    assert "_cdist_forward" in largest.operations and "_cdist_backward" not in largest.operations
    assert largest.most < 5 * x.nbytes
