"""Dense features that vary smoothly.

They add up a dimension at a time, as a CPU is slow at many short sums.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa._xla.series import cos
from jsarsa.core.fields import count, flag, number
from jsarsa.core.module import Number, PyTree
from jsarsa.core.spec import Spec
from jsarsa.values.bounded import BoundedFeatures


class Fourier(BoundedFeatures):
    """Dense features that are waves across the box of observations.

    cos(π c · s) for every integer vector c up to `order` (Konidaris et al. 2011).

    Feature c learns at the step size divided by ‖c‖, unless `scale_steps` is false.
    """

    order: int = count(3)
    scale_steps: bool = flag(True)

    def __call__(self, obs: PyTree, spec: Spec) -> Array:
        pairs = zip(self.lattice(self.order + 1, spec).T, self.unit(obs, spec), strict=True)
        return cos(math.pi * sum(c * s for c, s in pairs))

    def step_scales(self, spec: Spec) -> Array | None:
        norms = np.linalg.norm(self.lattice(self.order + 1, spec), axis=1)
        return jnp.asarray(1 / np.maximum(norms, 1)) if self.scale_steps else None


class RBF(BoundedFeatures):
    """Gaussians on a grid of `centers` a dimension, with σ equal to `width` grid spacings."""

    centers: int = count(8, low=2)
    width: Number = number(1.0, 0, open=True)

    def __call__(self, obs: PyTree, spec: Spec) -> Array:
        point = self.unit(obs, spec) * (self.centers - 1)
        pairs = zip(self.lattice(self.centers, spec).T, point, strict=True)
        return jnp.exp(-0.5 * sum((s - c) ** 2 for c, s in pairs) / self.width**2)
