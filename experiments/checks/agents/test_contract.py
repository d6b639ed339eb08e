"""What must hold for every combination of target, credit and q."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

import jsarsa
from jsarsa import Box, Discrete, Spec, Transition
from tests.helpers import KEY, assert_same_bits, sarsa

QS = {
    "table": jsarsa.Table(0.2),
    "tiles": jsarsa.Linear(jsarsa.TileCoding(2, 4), 0.1),
    "fourier": jsarsa.Linear(jsarsa.Fourier(1), 0.1),
    "network": jsarsa.Network(
        jsarsa.MLP((8,), layer_norm=False, activation="tanh"), optax.sgd, 0.05
    ),
}
TARGETS = [jsarsa.Sampled(), jsarsa.Expected(), jsarsa.Sigma(0.5), jsarsa.Greedy()]
CREDITS = {
    "one-step": jsarsa.OneStep(),
    "n-step": jsarsa.NStep(3),
    "accumulating": jsarsa.Traces(0.5),
    "replacing": jsarsa.Traces(0.5, "replacing"),
    "clearing": jsarsa.Traces(0.5, "clearing"),
    "true online": jsarsa.TrueOnline(0.5),
    "lambda return": jsarsa.LambdaReturn(0.5, rollout=3, minibatches=3),
    "replay": jsarsa.ExperienceReplay(200, batch=2, target_period=5),
}
REFUSED = {
    **{
        (q, kind): "on or off" for q in ("fourier", "network") for kind in ("replacing", "clearing")
    },
    ("network", "true online"): "linear in its weights",
}
ALLOWED = [(q, credit) for q in QS for credit in CREDITS if (q, credit) not in REFUSED]
SPEC = Spec(Discrete(2), 3)


def probe(num_envs, steps=3000):
    """State 0 pays its action and leads to state 1, which pays 1 and ends. Action 2 is illegal.

    Half of the episodes are truncated in state 1 before they act there. Others start there, with
    action 2 legal and paying 3, which a target that ignored masks would bootstrap from.
    """
    rng, rows = np.random.default_rng(0), []
    while len(rows) < steps * num_envs:
        first, second, cut = rng.integers(2, size=3)
        if cut or len(rows) % steps == steps - 1:
            rows.append((1, 2, 3, 0, 0, True, False))
        cut = cut or len(rows) % steps == steps - 1
        rows.append((0, first, first, 1, second, False, bool(cut)))
        if not cut:
            rows.append((1, second, 1, 0, 0, True, False))
    columns = [
        np.reshape(c, (num_envs, steps)).T for c in zip(*rows[: steps * num_envs], strict=True)
    ]
    mask = np.broadcast_to([True, True, False], (steps, num_envs, 3))
    legal = mask | (columns[1] == 2)[..., None]
    return Transition(*columns, legal, mask, np.ones((steps, num_envs), bool))


def check_contract(agent, num_envs=1):
    @jax.jit
    def learn(agent, batches):
        start = agent.init(KEY, SPEC, num_envs)
        state, _ = jax.lax.scan(agent.update, start, batches)
        chex.assert_trees_all_equal_shapes_and_dtypes(start, state)
        return state, jax.vmap(agent.values, (None, 0))(state, np.arange(2))

    real = probe(num_envs)
    junk = real._replace(reward=real.reward * np.nan, obs=real.obs + 7, valid=~real.valid)
    real = real._replace(reward=real.reward * 1.0)
    batches = jax.tree.map(lambda *two: np.concatenate(two), real, junk)
    state, values = learn(agent, batches)
    np.testing.assert_allclose(values[:, :2], [[0.5, 1.5], [1, 1]], atol=0.02)

    mixed = jax.tree.map(lambda *two: np.stack(two, 1).reshape(-1, *two[0].shape[1:]), junk, real)
    assert_same_bits(learn(agent, mixed)[0], state)
    if num_envs == 1 and not isinstance(agent.credit, jsarsa.ExperienceReplay):  # It repeats steps.
        check_reach(agent.replace(q=agent.q.replace(step_size=2e-3)), learn, batches)


def check_reach(agent, learn, batches):
    """One more unit of the second reward moves the weights along ∇q(s', a') + γλc ∇q(s, a).

    Every rule ends at the same values, so only this shows how far credit reaches.
    """
    start, q = agent.init(KEY, SPEC), agent.q
    legal = np.array([True, True, False])
    second = int(agent.values(start, 1)[:2].argmax())
    pi = float(agent.probabilities(start, 1, legal)[second])
    c = {jsarsa.Expected: pi, jsarsa.Sigma: (1 + pi) / 2}.get(type(agent.target), 1)
    lambda_ = getattr(agent.credit, "lambda_", isinstance(agent.credit, jsarsa.NStep))

    def weights_after(reward):
        filler = (0, 0, 0, 1, 0, True, False)  # It fills a rollout.
        rows = [(0, 1, 0, 1, second, False, False), (1, second, reward, 0, 0, True, False), filler]
        changed = jax.tree.map(np.copy, batches)
        for column, values in zip(changed, zip(*rows, strict=True), strict=False):
            column[:3, 0] = values
        changed.mask[:3], changed.valid[3:] = legal, False
        return ravel_pytree(agent.weights(learn(agent, changed)[0]))[0]

    q_state = start.estimators[0].q if isinstance(q, jsarsa.Network) else q.init(KEY, SPEC, 1)
    direction = jax.tree.map(
        lambda later, earlier: later + agent.discount * lambda_ * c * earlier,
        q.gradient(q_state, jnp.int32(1), second),
        q.gradient(q_state, jnp.int32(0), 1),
    )
    before, after = (ravel_pytree(q.weights(x))[0] for x in (q_state, q.apply(q_state, direction)))
    np.testing.assert_allclose(weights_after(1) - weights_after(0), after - before, atol=5e-5)


@pytest.mark.parametrize(("q", "credit"), ALLOWED)
def test_each_q_and_credit_learns_known_values_with_one_of_the_targets(q, credit):
    """experiments/checks has every combination."""
    target = TARGETS[ALLOWED.index((q, credit)) % len(TARGETS)]
    check_contract(sarsa(QS[q], discount=0.5, target=target, credit=CREDITS[credit]))


@pytest.mark.parametrize("actor", QS)
def test_so_does_an_actor_critic(actor):
    critic = jsarsa.Sarsa(
        QS["table"], discount=0.5, target=TARGETS[1], credit=CREDITS["accumulating"]
    )
    check_contract(jsarsa.Normalized(jsarsa.ActorCritic(QS[actor], critic), rewards=False), 2)


@pytest.mark.parametrize(("q", "credit"), REFUSED)
def test_a_combination_with_no_meaning_says_why(q, credit):
    with pytest.raises(ValueError, match=REFUSED[q, credit]):
        sarsa(QS[q], credit=CREDITS[credit])


@pytest.mark.parametrize("q", ["table", "network"])
@pytest.mark.parametrize(("obs", "action"), [(2, 0), (-1, 0), (0, 3), (0, -1)])
def test_an_index_outside_the_spec_is_never_clamped(q, obs, action):
    agent = sarsa(QS[q])
    state = agent.init(KEY, SPEC)
    after, info = agent.update(state, Transition(obs, action, 1.0, 0, 0))
    assert np.isnan(info.td_error)
    if q == "table":
        assert_same_bits(after, state)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a, s: a.update(s, Transition(0, 0, 1.0, 0)), "next_action"),
        (lambda a, s: a.update(s, Transition([0, 0], [0, 0], 1.0, [0, 0], [0, 0])), "num_envs=1"),
        (lambda a, s: a.update(s, Transition(0, 0.5, 1.0, 0, 0)), "action must be an integer"),
        (lambda a, s: a.values(s, np.zeros(4, int)), "vmap"),
        (lambda a, s: a.values(s, 0.5), "integer"),
        (lambda a, s: a.act(KEY, s, 0, mask=[True]), "mask has shape"),
        (lambda a, s: a.replace(policy=None).act(KEY, s, 0), "give a policy"),
        (lambda a, s: a.init(KEY, Spec(Box(0, 1, (2,)), 2)), "use Linear or Network"),
        (lambda a, s: a.init(KEY, Spec(Discrete(10**9), 2)), "the limit is"),
    ],
)
def test_misuse_is_named(call, message):
    agent = sarsa()
    with pytest.raises((ValueError, TypeError), match=message):
        call(agent, agent.init(KEY, SPEC))
