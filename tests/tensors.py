"""What the tests of `kwnb.torch` share."""

import numpy as np
import torch
from scipy.stats import sem
from torch.utils._python_dispatch import TorchDispatchMode

import kwnb
from kwnb.torch import loss

DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available()
KERNELS = [
    kwnb.RBF(0.2),
    kwnb.Laplace(0.5),
    kwnb.Matern(1.5, 2),
    kwnb.Matern(2.5, 2),
    kwnb.Polynomial(3, 0.1, 1),
    kwnb.Linear(),
]


def cauchy(a, b):
    """A kernel for arrays and for tensors alike, whose diagonal is not constant."""
    return 1 / (1 + ((a[:, None] - b) ** 2).sum(-1)) + a @ b.T / 10


def kernel_name(kernel):
    return getattr(kernel, "__name__", repr(kernel))


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def batches(n_x=70, n_y=65, d=4, dtype=torch.float64):
    rng = np.random.default_rng(n_x)
    x, y = rng.normal(size=(n_x, d)), rng.normal(1, 2, (n_y, d))
    return torch.tensor(x).to(dtype), torch.tensor(y).to(dtype)


def with_gradients(x, y, *labels, **options):
    x, y = x.clone().requires_grad_(), y.clone().requires_grad_()
    value = loss(x, y, *labels, generator=seeded(), **options)
    return value.detach(), *torch.autograd.grad(value, (x, y))


def shuffles(x, y):
    """The orders that the loss gives to the rows of two batches, under `seeded()`."""
    generator = seeded()
    first, second = (torch.randperm(len(rows), generator=generator).numpy() for rows in (x, y))
    return first, first if len(x) == len(y) else second


def descend(objective, rates, steps):
    """Minimise with Adam. `rates` maps each parameter to its learning rate, which falls to 0."""
    optimizer = torch.optim.Adam([{"params": parameter, "lr": rate} for parameter, rate in rates.items()])
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        objective().backward()
        optimizer.step()
        schedule.step()


def assert_0_on_average(draws, precision):
    """Each column's mean is within four standard errors of 0, and those are below `precision`."""
    errors = sem(draws)
    assert (abs(np.mean(draws, axis=0)) <= 4 * errors).all() and (errors < precision).all()


class LargestAllocation(TorchDispatchMode):
    """Note the most bytes that any operation returns, apart from views of these tensors."""

    def __init__(self, *given):
        super().__init__()
        self.given, self.most = {tensor.untyped_storage().data_ptr() for tensor in given}, 0
        self.operations = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.operations.add(function.overloadpacket.__name__)
        if isinstance(result, torch.Tensor) and result.untyped_storage().data_ptr() not in self.given:
            self.most = max(self.most, result.untyped_storage().nbytes())
        return result


class DeepKernel(torch.nn.Module):
    """An RBF on learnt features."""

    def __init__(self, d=4):
        super().__init__()
        self.layer = torch.nn.Linear(d, 3)
        for parameter in self.parameters():
            torch.nn.init.normal_(parameter, std=0.3, generator=seeded())

    def forward(self, a, b):
        return torch.exp(-(self.layer(a)[:, None] - self.layer(b)).square().sum(2))
