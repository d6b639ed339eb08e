import tomllib
from pathlib import Path

import numpy as np
import optax
import pytest
import tomli_w

from jsarsa.cli.sources import override, presets, read_source
from jsarsa.cli.study import Study
from jsarsa.storage.description import describe
from jsarsa.studies.paths import at_point
from jsarsa.studies.points import expand

FILE = """[env]
type = "CliffWalking"

[agent]
discount = 1.0
q = { type = "Table", step_size = 0.5 }
policy = { type = "EpsilonGreedy", epsilon = 0.1 }
credit = { type = "Traces", lambda = 0.5, kind = "replacing" }

[train]
episodes = 20

[sweep]
"credit.lambda" = [0.0, 1.0]
target = ["Sampled", { type = "Sigma", sigma = 0.25 }]
"""


def build(text, *changes):
    settings = tomllib.loads(text)
    for change in changes:
        override(settings, change)
    return Study.build(settings, Path(), None)


def meaning(study):
    points = [
        describe(at_point(study.agent, study.env, point)) for point in expand(study.sweep or {})
    ]
    return points, list(study.sweep or ()), study.options


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + FILE,
        FILE.replace("\n", "\r\n"),
        FILE.replace("1.0", "1").replace("= 20", "= 20.0"),
        FILE.lower(),
        FILE.upper(),
        FILE.replace('"credit.lambda"', "credit.lambda_"),
    ],
)
def test_files_as_people_save_them_mean_the_same(tmp_path, saved):
    (tmp_path / "study.TOML").write_bytes(saved.encode())
    study = Study.build(read_source(str(tmp_path / "study.TOML")), tmp_path, None)
    assert meaning(study) == meaning(build(FILE))


@pytest.mark.parametrize("name", presets())
def test_every_preset_builds_and_its_resolved_form_means_the_same(lenient, name):
    study = build(presets()[name])
    again = build(tomli_w.dumps(study.resolved))
    assert meaning(again) == meaning(study)
    assert again.resolved == study.resolved


def test_overrides():
    study = build(
        presets()["gridworld-network"],
        "q.optimizer=SGD",
        "env.slip = 0.5",
        "episodes=3",
        "target=Sigma",
        "target.sigma=1",
        "sweep.discount=[0.5]",
    )
    assert (study.agent.q.optimizer, study.env.slip, study.agent.target.sigma) == (
        optax.sgd,
        0.5,
        1,
    )
    assert (study.options["episodes"], "steps" in study.options, study.sweep) == (
        3,
        False,
        {"discount": [0.5]},
    )
    assert (
        build(presets()["gridworld-network"], "q.optimizer=nadam").agent.q.optimizer is optax.nadam
    )
    assert build(presets()["cartpole"], "env.time_limit=none").env.time_limit is None


def test_a_map_is_found_beside_the_file_and_stored_as_text(tmp_path):
    (tmp_path / "map.txt").write_text("slip = 0.2\nS.G\n")
    settings = tomllib.loads(
        FILE.replace('"CliffWalking"', '"GridWorld.from_file"\npath = "map.txt"')
    )
    study = Study.build(settings, tmp_path, None)
    stored = Study.build(study.resolved, Path("elsewhere"), [])
    np.testing.assert_array_equal(stored.env.outcomes.probability, study.env.outcomes.probability)
    assert stored.env.slip == 0.2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "step_size",
            "stepsize",
            r"agent.q \(Table\) has no setting 'stepsize'; did you mean 'step_size'",
        ),
        ('"Table"', '"Tabel"', "did you mean 'Table'"),
        ("[train]", "[trian]", "did you mean 'train'"),
        ("episodes", "episode", "did you mean 'episodes'"),
        ("credit.lambda", "credit.lamda", "did you mean 'lambda_'"),
        (
            "epsilon = 0.1",
            "epsilon = 7",
            r"in agent.policy: .*epsilon must be a number in \[0, 1\], got 7",
        ),
        ("[0.0, 1.0]", "[0.0, 2.0]", "lambda_ must be"),
        ("[0.0, 1.0]", "0.5", "needs a list"),
        ("discount = 1.0", "discount = 1.0\nDISCOUNT = 0.5", "sets discount twice"),
        ('type = "Table", ', "", "agent.q needs a type"),
        ("CliffWalking", "CartPole", "use Linear or Network"),
        ("CliffWalking", "json:load_it", "json has no 'load_it'"),
        ("episodes = 20", "", "either steps= or episodes="),
        ('policy = { type = "EpsilonGreedy", epsilon = 0.1 }', "", "give a policy"),
    ],
)
def test_mistakes_are_named(old, new, message):
    with pytest.raises(ValueError, match=message):
        build(FILE.replace(old, new))


@pytest.mark.parametrize("env", ['"os:getcwd"', '"from_gymnasium"\nenv = "os:Any-v0"'])
def test_stored_settings_import_nothing_unasked(env):
    with pytest.raises(ValueError, match="module 'os'; if you trust it, name it with --import"):
        Study.build(tomllib.loads(FILE.replace('"CliffWalking"', env)), Path(), [])
