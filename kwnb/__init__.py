"""Wasserstein distances between Gaussians and mixtures in a kernel's feature space, and kernel embeddings.

The names in `__all__` here and in `kwnb.datasets`, `kwnb.torch` and `kwnb.widgets` are public.
All else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._support import AccuracyWarning as AccuracyWarning
    from .barycenters import barycenter as barycenter
    from .comparisons import (
        Comparison as Comparison,
        Estimate as Estimate,
        Matching as Matching,
        Ranking as Ranking,
        Reference as Reference,
        SubsamplingStudy as SubsamplingStudy,
        TwoSampleResult as TwoSampleResult,
        cluster_pooled as cluster_pooled,
        estimate as estimate,
        match as match,
        subsampling_study as subsampling_study,
        two_sample_test as two_sample_test,
    )
    from .distances import (
        Transport as Transport,
        distance as distance,
        mmd as mmd,
        sinkhorn_divergence as sinkhorn_divergence,
        transport as transport,
    )
    from .embeddings import (
        ConditionalEmbedding as ConditionalEmbedding,
        CrossCovariance as CrossCovariance,
        Embedding as Embedding,
        kernel_bayes as kernel_bayes,
    )
    from .fitting import KernelGaussianMixture as KernelGaussianMixture
    from .gaussians import Gaussian as Gaussian
    from .kernels import (
        RBF as RBF,
        Kernel as Kernel,
        Laplace as Laplace,
        Linear as Linear,
        Matern as Matern,
        Polynomial as Polynomial,
        TableKernel as TableKernel,
    )
    from .mixtures import Mixture as Mixture
    from .storage import load as load, save as save
    from .studies import (
        Atlas as Atlas,
        Cohort as Cohort,
        DistanceMatrix as DistanceMatrix,
        GroupTest as GroupTest,
        cross_distances as cross_distances,
        pairwise_distances as pairwise_distances,
    )

# Names resolve on first use, because importing Numba, pandas, POT and scikit-learn takes seconds.
_EXPORTS = {
    "kernels": "Kernel Laplace Linear Matern Polynomial RBF TableKernel",
    "gaussians": "Gaussian",
    "mixtures": "Mixture",
    "distances": "Transport distance mmd sinkhorn_divergence transport",
    "barycenters": "barycenter",
    "fitting": "KernelGaussianMixture",
    "embeddings": "ConditionalEmbedding CrossCovariance Embedding kernel_bayes",
    "comparisons": (
        "Comparison Estimate Matching Ranking Reference SubsamplingStudy TwoSampleResult cluster_pooled "
        "estimate match subsampling_study two_sample_test"
    ),
    "studies": "Atlas Cohort DistanceMatrix GroupTest cross_distances pairwise_distances",
    "storage": "load save",
    "_support": "AccuracyWarning",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name in ("datasets", "torch", "widgets"):
            return import_module(f"{__name__}.{name}")
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "datasets", "widgets"]
