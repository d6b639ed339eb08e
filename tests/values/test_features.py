import itertools

import jax
import numpy as np
import pytest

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


def test_infinite_bounds_ask_for_explicit_ones():
    spec = envs.CartPole().spec
    with pytest.raises(ValueError, match="dimension 1 runs from -inf to inf; give finite bounds"):
        TileCoding().size(spec)
    assert TileCoding(2, 3, low=-2, high=[2, 2, 1, 2]).size(spec) == 2 * 4**4
