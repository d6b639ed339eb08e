import itertools

import jax
import numpy as np
import pytest
from scipy import stats

import jsarsa
from jsarsa import RBF, Box, Fourier, Spec, TileCoding, Transition, envs
from tests.helpers import KEY, sarsa

LINE, SQUARE = Spec(Box(0, 1, (1,)), 1), Spec(Box(0, 1, (2,)), 1)


def tiles(features, points, spec):
    return np.array(jax.vmap(lambda x: features(x, spec).indices)(np.float32(points)))


def test_tile_edges():
    assert tiles(TileCoding(1, 4), [[-0.1], [0], [0.25], [1], [1.1]], LINE).ravel().tolist() == [
        0,
        0,
        1,
        3,
        3,
    ]


def test_tiles_partition_points_as_the_asymmetric_formula_does():
    points = np.random.default_rng(0).random((300, 2)).astype("f")
    ours = tiles(TileCoding(8, 8), points, SQUARE)
    for t in range(8):
        theirs = (np.floor(64 * points) + t * np.array([1, 3])) // 8
        same = (theirs[:, None] == theirs[None]).all(-1)
        np.testing.assert_array_equal(ours[:, None, t] == ours[None, :, t], same)
    assert ours.max() < TileCoding(8, 8).size(SQUARE) == 8 * 81


def test_hashing_fills_its_table_evenly_and_never_repeats_an_index_in_one_observation():
    spec, features = Spec(Box(0, 1, (12,)), 1), TileCoding(8, 8, hash_size=256)
    found = tiles(features, np.random.default_rng(0).random((8000, 12)), spec)
    assert all(len(set(row)) == 8 for row in found)
    assert abs(np.bincount(found.ravel(), minlength=256) - 250).max() < 5 * np.sqrt(250)
    with pytest.raises(ValueError, match="without hash_size"):
        TileCoding(8, 8).size(spec)


def test_fourier_features_and_their_step_sizes():
    x, c = np.float32([0.3, 0.8]), np.array(list(itertools.product(range(3), repeat=2)))
    agent = sarsa(jsarsa.Linear(Fourier(2), 0.1))
    state, _ = agent.update(agent.init(KEY, SQUARE), Transition(x, 0, 1, x, 0, True))
    expected = 0.1 * np.cos(np.pi * c @ x) / np.maximum(np.linalg.norm(c, axis=1), 1)
    np.testing.assert_allclose(agent.weights(state)[:, 0], expected, atol=1e-6)


def test_rbf():
    np.testing.assert_allclose(RBF(3, 0.5)(jax.numpy.ones(1), LINE), np.exp([-8, -2, 0]), rtol=1e-5)


def test_rbf_in_two_dimensions_has_its_centers_row_by_row():
    x, centers = np.float32([0.3, 0.8]), np.array(list(itertools.product([0, 0.5, 1], repeat=2)))
    expected = stats.multivariate_normal(x, 0.35**2).pdf(centers) * 2 * np.pi * 0.35**2
    np.testing.assert_allclose(RBF(3, 0.7)(x, SQUARE), expected, rtol=1e-5)


def test_infinite_bounds_ask_for_explicit_ones():
    spec = envs.CartPole().spec
    with pytest.raises(ValueError, match="dimension 1 runs from -inf to inf; give finite bounds"):
        TileCoding().size(spec)
    assert TileCoding(2, 3, low=-2, high=[2, 2, 1, 2]).size(spec) == 2 * 4**4


def shared_tiles(tiles, spec, first, second):
    found = (tiles(np.float32(obs), spec).indices for obs in (first, second))
    return len(np.intersect1d(*found))


@pytest.mark.parametrize("hash_size", [None, 2**20])
def test_wrapped_tiles_see_only_the_distance_around_the_circle(hash_size):
    spec = jsarsa.Spec(jsarsa.Box([-np.pi, 0], [np.pi, 1]), 2)
    tiles, step = jsarsa.TileCoding(8, 4, hash_size, wrap=0), 2 * np.pi / 32
    for angle in (np.arange(-20, 52, 3) + 0.5) * step - np.pi:
        near = [
            shared_tiles(tiles, spec, [angle, 0.3], [angle + n * step, 0.3]) for n in (1, 5, 32)
        ]
        assert near == [7, 3, 8]
    assert shared_tiles(tiles, spec, [0.1, 0], [0.1, 1]) == 0


@pytest.mark.parametrize("hash_size", [None, 2**20])
def test_each_group_of_tiles_reads_its_own_dimensions(hash_size):
    spec = jsarsa.Spec(jsarsa.Box([0, 0, 0, -np.inf], [1, 1, 1, np.inf]), 2)
    tiles, here = jsarsa.TileCoding(4, 5, hash_size, groups=[[0, 2], [1], [2]]), np.full(4, 0.1)
    assert [shared_tiles(tiles, spec, here, here + 0.8 * way) for way in np.eye(4)] == [8, 8, 4, 12]
    assert tiles.size(spec) == (4 * (36 + 6 + 6) if hash_size is None else hash_size // 12 * 12)
    assert tiles(np.ones(4, np.float32), spec).indices.max() < tiles.size(spec)
    with pytest.raises(ValueError, match="no dimension 4"):
        tiles.replace(groups=[[4]]).bounds(spec)
    with pytest.raises(ValueError, match="lists of dimensions"):
        tiles.replace(groups=[0, 1])


@pytest.mark.parametrize("features", [jsarsa.TileCoding(), jsarsa.Fourier(), jsarsa.RBF()])
def test_a_constant_dimension_is_no_obstacle(features):
    spec = jsarsa.Spec(jsarsa.Box([0, 1e9], [1, 1e9]), 2)
    low, high = (np.asarray(jax.tree.leaves(features(np.float32([x, 1e9]), spec))) for x in (0, 1))
    assert np.isfinite([low, high]).all()
    assert (low != high).any()


@pytest.mark.parametrize("actions", [1, 3, 8])
def test_a_dense_gradient_is_the_features_in_their_actions_column(actions):
    spec, obs = jsarsa.Spec(jsarsa.Box(0, 1, (2,)), actions), jax.numpy.array([0.3, 0.8])
    initial = np.random.default_rng(0).normal(size=(9, actions))
    q = jsarsa.Linear(jsarsa.Fourier(2), 0.1, initial=initial)
    state, expected = q.init(KEY, spec, 1), np.zeros((9, actions), np.float32)
    expected[:, -1] = q.features(obs, spec)
    np.testing.assert_array_equal(q.gradient(state, obs, actions - 1), expected.ravel())
    slope = jax.jacobian(lambda obs: q.features(obs, spec))(obs)
    found = jax.jacobian(lambda obs: q.values(state, obs))(obs)
    np.testing.assert_allclose(found, initial.T @ np.asarray(slope), atol=1e-5)
