"""A network for images."""

import math
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa.core.checks import check_count, check_type
from jsarsa.core.fields import checked, counts
from jsarsa.core.module import PyTree
from jsarsa.core.spec import Box, Spec
from jsarsa.values.models import MLP, Layer, affine


def _for_each_layer(default: int) -> Any:
    def check(label: str, value: Any) -> Any:
        if np.ndim(value) == 0:
            return check_count(label, value)
        return tuple(check_count(label, size) for size in value)

    return checked(default, check, static=True)


class ConvNet(MLP):
    """Unpadded convolutions over each image in an observation, then an `MLP`.

    The images are the boxes with three axes, or if there are none, those with two. The rest of the
    observation joins their features, flattened as for an `MLP`. `uint8` images are scaled by their
    upper bound. The defaults are the usual MinAtar network.

    Attributes:
        channels: Those of each convolution.
        kernel: The side of the windows: one number, or one for each convolution.
        stride: The distance between windows, likewise.
        channels_first: Images are `[channels, height, width]`. By default they are taken to be so
            if they look like `(4, 84, 84)`: square, with fewer channels than rows.

    Examples:
        >>> atari = jsarsa.ConvNet(512, channels=(32, 64, 64), kernel=(8, 4, 3), stride=(4, 2, 1))
        >>> frames = jsarsa.Spec(jsarsa.Box(0, 255, (4, 84, 84), "uint8"), num_actions=6)
        >>> weights = jax.eval_shape(atari.initialize, key, frames)
        >>> print([layer["kernel"].shape for layer in weights])
        [(256, 32), (512, 64), (576, 64), (3136, 512), (512, 6)]
    """

    hidden: tuple[int, ...] = counts((128,))
    channels: tuple[int, ...] = counts((16,))
    kernel: Any = _for_each_layer(3)
    stride: Any = _for_each_layer(1)
    channels_first: bool | None = checked(
        None, lambda label, value: check_type(label, value, bool), static=True, told_if_true=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mean is not None or self.deviation is not None:
            raise ValueError("ConvNet takes no mean or deviation; put Normalized around the agent")
        for name, sizes in (("kernel", self.kernel), ("stride", self.stride)):
            if np.size(sizes) not in (1, len(self.channels)):
                raise ValueError(
                    f"ConvNet: {name} needs 1 or {len(self.channels)} numbers, one for each of "
                    f"channels; got {sizes}"
                )

    @property
    def _windows(self) -> list[tuple[int, int]]:
        """The kernel and stride of each convolution."""
        sizes = (
            np.broadcast_to(x, len(self.channels)).tolist() for x in (self.kernel, self.stride)
        )
        return list(zip(*sizes, strict=True))

    def initialize(self, key: Array, spec: Spec) -> list[Layer]:
        images, others = jax.eval_shape(lambda: self._parts(spec.example(), spec))
        shapes, features = [], sum(vector.size for vector in others)
        for *sides, depth in (image.shape for image in images):
            given = tuple(sides)
            for channels, (kernel, stride) in zip(self.channels, self._windows, strict=True):
                sides = [(side - kernel) // stride + 1 for side in sides]
                shapes.append((kernel**2 * depth, channels))
                depth = channels
            if min(sides) < 1:
                raise ValueError(f"ConvNet: an image of {given} is too small for its layers")
            features += math.prod(sides) * depth
        return self._layers(key, [*shapes, *pairwise((features, *self.hidden, spec.num_actions))])

    def __call__(self, weights: list[Layer], obs: PyTree, spec: Spec) -> Array:
        (images, others), layers = self._parts(obs, spec), iter(weights)
        features = []
        for x in images:
            for window in self._windows:
                x = self._activate(affine(next(layers), _patches(x, *window)))
            features.append(x.ravel())
        return self._dense(list(layers), jnp.concatenate(features + others))

    def _parts(self, obs: PyTree, spec: Spec) -> tuple[list[Array], list[Array]]:
        """Return the images, as `[height, width, channels]`, and the other vectors."""
        ranks = {len(space.shape) for space in spec.spaces if isinstance(space, Box)}
        if not ranks & {2, 3} or max(ranks) > 3:
            raise ValueError(f"ConvNet needs a [height, width, channels] Box, got {spec.obs}")
        images, others = [], []
        for space, leaf in zip(spec.spaces, jax.tree.leaves(obs), strict=True):
            if len(space.shape) < max(ranks):
                others.append(Spec(space, 1).flatten(leaf))
                continue
            x = leaf.astype(jnp.float32)
            x = x / float(space.bounds.max()) if leaf.dtype == jnp.uint8 else x
            images.append(x[..., None] if x.ndim == 2 else self._with_channels_last(x))
        return images, others

    def _with_channels_last(self, image: Array) -> Array:
        first, (depth, *sides) = self.channels_first, image.shape
        if (
            first is None
            and not (first := looks_channels_first(image.shape))
            and depth < min(sides)
        ):
            raise ValueError(
                f"ConvNet cannot tell which axis of {image.shape} holds the channels; "
                "give channels_first=True or False"
            )
        return jnp.moveaxis(image, 0, -1) if first else image


def looks_channels_first(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[0] < shape[1] == shape[2]


def _patches(image: Array, kernel: int, stride: int) -> Array:
    """Lay each window out as a vector: a matrix product stays fast under `vmap` over runs."""
    rows, columns = (side - kernel + 1 for side in image.shape[:2])
    windows = [
        image[i : i + rows : stride, j : j + columns : stride]
        for i in range(kernel)
        for j in range(kernel)
    ]
    return jnp.concatenate(windows, axis=-1)
