"""Optax optimizers: which ones Sarsa can use, and one of its own."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from jsarsa.core.fields import Varying
from jsarsa.core.module import Number, PyTree
from jsarsa.core.names import signature_of

_UNUSABLE = {
    "ScheduleFreeState": (
        "a schedule-free optimizer trains one set of weights and is evaluated at another, but "
        "Sarsa acts and bootstraps with the ones that it trains; give optax.adam a schedule"
    ),
    "LookaheadState": (
        "lookahead keeps a fast and a slow set of weights, and a Network has one; "
        "use its inner optimizer"
    ),
}


def check_pair(optimizer: Any, step_size: Any) -> None:
    """Check that `optimizer` is one, and that `step_size` would reach it."""
    if not callable(optimizer):
        if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
            raise TypeError(
                f"Network: optimizer must be like optax.adam or optax.adam(1e-3), got {optimizer!r}"
            )
        if step_size is not None:
            raise ValueError(
                f"Network: step_size={step_size!r} cannot reach a finished optimizer; "
                "pass the function, as in optimizer=optax.adam"
            )
        return
    function = getattr(optimizer, "func", optimizer)
    if str(getattr(function, "__module__", "")).startswith("optax."):
        first = next(iter(signature_of(optimizer).parameters), None)
        if first not in ("learning_rate", "args"):
            raise ValueError(
                f"Network: optimizer must be a function of the step size, but the first argument "
                f"of {function.__name__} is {first}; pass a finished optimizer instead"
            )
    if function is optax.rprop and (isinstance(step_size, Varying) or callable(step_size)):
        raise ValueError("Network: rprop reads its step size once, so it cannot follow a schedule")


def update(optimizer: Any, gradient: PyTree, state: PyTree, weights: PyTree) -> tuple[Any, Any]:
    """Return the change to the weights and the optimizer's new state."""
    for node in jax.tree.leaves(state, is_leaf=lambda node: type(node).__name__ in _UNUSABLE):
        if reason := _UNUSABLE.get(type(node).__name__):
            raise ValueError(f"Network: {reason}")
    with jax.numpy_dtype_promotion("standard"):  # Optax's optimizers rely on it.
        state = _with_current_hyperparameters(optimizer, state, weights)
        if jax.tree.leaves(state):
            gradient = jax.tree.map(_constant_where_zero, gradient)
        try:
            return optimizer.update(gradient, state, weights)
        except TypeError as error:
            if "required keyword-only argument" not in str(error):
                raise
            raise ValueError(
                "Network: this optimizer needs more than gradients, such as a loss to search "
                "along or to watch for a plateau. Sarsa's target moves with the weights, so it "
                f"has no such loss; use an optimizer like optax.adam. ({error})"
            ) from error


def _constant_where_zero(gradient: Any) -> Any:
    """Adam takes the root of a mean of squares, whose derivative at zero would make all NaN."""
    return jnp.where(gradient * gradient == 0, jax.lax.stop_gradient(gradient), gradient)


def _with_current_hyperparameters(optimizer: Any, state: PyTree, weights: PyTree) -> PyTree:
    """`inject_hyperparams` reads the step size from its state, where it would never change."""

    def injected(node: Any) -> bool:
        return hasattr(node, "hyperparams")

    if not any(map(injected, jax.tree.leaves(state, is_leaf=injected))):
        return state
    return jax.tree.map(
        lambda old, new: old._replace(hyperparams=new.hyperparams) if injected(old) else old,
        state,
        optimizer.init(weights),
        is_leaf=injected,
    )


def bounded_step(
    step_size: Number, decay: float = 0.99995, floor: float = 1e-8
) -> optax.GradientTransformation:
    """The optimizer of streaming Sarsa(λ), under which no weight moves by more than `step_size`.

    v ← max(`decay` v, |g|) and w −= `step_size` g / (v + `floor`), element by element
    (Elsayed et al., arXiv 2410.14606).

    Examples:
        >>> q = jsarsa.Network(optimizer=jsarsa.bounded_step, step_size=0.5)
        >>> optimizer, gradient = jsarsa.bounded_step(0.5), jnp.array([1e6, -1.0])
        >>> print(optimizer.update(gradient, optimizer.init(gradient))[0])
        [-0.5  0.5]
    """
    if callable(step_size):
        return optax.chain(bounded_step(1.0, decay, floor), optax.scale_by_schedule(step_size))

    def update(gradient: PyTree, peak: PyTree, weights: PyTree = None) -> tuple[PyTree, PyTree]:
        peak = jax.tree.map(lambda v, g: jnp.maximum(decay * v, jnp.abs(g)), peak, gradient)
        return jax.tree.map(lambda v, g: -step_size * g / (v + floor), peak, gradient), peak

    return optax.GradientTransformation(optax.tree.zeros_like, update)
