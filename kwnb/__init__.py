"""Wasserstein distances between Gaussians and mixtures in a kernel's feature space, and kernel embeddings.

The names in `__all__` here, in `kwnb.datasets` and in `kwnb.widgets` are public. All else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._warnings import AccuracyWarning as AccuracyWarning
    from .barycenters._barycenter import barycenter as barycenter
    from .distances import Transport as Transport
    from .distances import distance as distance
    from .distances import mmd as mmd
    from .distances import sinkhorn_divergence as sinkhorn_divergence
    from .distances import transport as transport
    from .embeddings._bayes import kernel_bayes as kernel_bayes
    from .embeddings._conditional import ConditionalEmbedding as ConditionalEmbedding
    from .embeddings._covariance import CrossCovariance as CrossCovariance
    from .embeddings._embedding import Embedding as Embedding
    from .fitting import KernelGaussianMixture as KernelGaussianMixture
    from .gaussians._gaussian import Gaussian as Gaussian
    from .kernels import RBF as RBF
    from .kernels import Kernel as Kernel
    from .kernels import Laplace as Laplace
    from .kernels import Linear as Linear
    from .kernels import Matern as Matern
    from .kernels import Polynomial as Polynomial
    from .mixtures import Mixture as Mixture
    from .studies._cohorts import Cohort as Cohort
    from .studies._features import cluster_pooled as cluster_pooled
    from .studies._matching import Matching as Matching
    from .studies._matching import match as match
    from .studies._matrices import DistanceMatrix as DistanceMatrix
    from .studies._pairwise import pairwise_distances as pairwise_distances
    from .studies._subsampling import SubsamplingStudy as SubsamplingStudy
    from .studies._subsampling import subsampling_study as subsampling_study
    from .studies._two_sample import TwoSampleResult as TwoSampleResult
    from .studies._two_sample import two_sample_test as two_sample_test

# Names resolve on first use, because importing Numba, pandas, POT and scikit-learn takes seconds.
_EXPORTS = {
    "_warnings": ["AccuracyWarning"],
    "kernels": ["Kernel", "Laplace", "Linear", "Matern", "Polynomial", "RBF"],
    "gaussians._gaussian": ["Gaussian"],
    "mixtures": ["Mixture"],
    "embeddings._embedding": ["Embedding"],
    "embeddings._covariance": ["CrossCovariance"],
    "embeddings._conditional": ["ConditionalEmbedding"],
    "embeddings._bayes": ["kernel_bayes"],
    "distances": ["Transport", "distance", "mmd", "sinkhorn_divergence", "transport"],
    "barycenters._barycenter": ["barycenter"],
    "studies._cohorts": ["Cohort"],
    "studies._features": ["cluster_pooled"],
    "studies._matching": ["Matching", "match"],
    "studies._matrices": ["DistanceMatrix"],
    "studies._pairwise": ["pairwise_distances"],
    "studies._subsampling": ["SubsamplingStudy", "subsampling_study"],
    "studies._two_sample": ["TwoSampleResult", "two_sample_test"],
    "fitting": ["KernelGaussianMixture"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name in ("datasets", "widgets"):
            return import_module(f"{__name__}.{name}")
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "datasets", "widgets"]
