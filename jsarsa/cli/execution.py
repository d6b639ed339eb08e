"""Carrying out a study, or picking it up from its checkpoints, and reading its agents."""

from collections.abc import Collection
from functools import partial
from typing import Any

import jax
import numpy as np
import xarray as xr

from jsarsa.agents.states import num_envs_of
from jsarsa.analysis.comparison import Comparison, best_points, compared
from jsarsa.cli.extras import extras
from jsarsa.cli.findings import Findings
from jsarsa.cli.folder import Folder
from jsarsa.cli.pieces import Piece, Pieces
from jsarsa.cli.study import UNNAMED, Study
from jsarsa.core.arrays import to_numpy, with_keys
from jsarsa.execution.budget import Budget
from jsarsa.execution.checkpoints import Checkpoint, is_finished
from jsarsa.execution.job import Job, make_loop
from jsarsa.execution.joining import Rows, joined
from jsarsa.execution.snapshot import Snapshot
from jsarsa.storage.saving import load, save
from jsarsa.studies.sweep import sweep
from jsarsa.studies.sweep_plan import SweepPlan, part_file
from jsarsa.training.evaluation import evaluation_ahead, evaluation_columns, warn_of_cuts
from jsarsa.training.result import Result, snapshot_of
from jsarsa.training.train import train


class Execution:
    def __init__(
        self, study: Study, folder: Folder, modules: Collection[str] | None, device: Any = None
    ) -> None:
        self.study, self.folder, self.device = study, folder, device
        self.pieces = Pieces(study, folder, modules)
        self.key = study.key
        if folder.stage:  # Or the earlier training's randomness would repeat.
            self.key = jax.random.fold_in(study.key, folder.stage)
        self.trained: dict[Any, Result] = {}

    def carry_out(self) -> Findings:
        """Train whatever is left to train, evaluate, and return everything that a report needs."""
        study, about = self.study, {"description": self.study.resolved["description"]}
        gathered = partial(self.pieces.gathered, self._train, add=True)
        if study.compares:
            found = compared({name: gathered(name, None) for name in study.entries}, gathered)
            return Comparison(found.data.assign_attrs(about), found.tuning)
        data = gathered(UNNAMED, None).assign_attrs(about)
        if not study.is_single:
            return data
        result = self.result(UNNAMED, 0)
        if self.folder.writes:
            save(self.folder.agents, result.state, overwrite=True)
        return data.isel(point=0).merge(extras(result), combine_attrs="override")

    def result(self, name: str, point: int, *, fresh: bool = False) -> Result:
        """Return all the runs of one setting, from their checkpoints."""
        parts: list[Rows] = []
        for piece, places in self.pieces.covering(name, [point], fresh=fresh, add=False):
            if piece.study.is_single:
                self._check_finished(piece, 0)
                parts.append((snapshot_of(self._single(piece)), np.arange(len(piece.runs))))
                continue
            for index, (job, rows) in enumerate(self._plan(piece).parts):
                rows, once = np.unique(rows, return_index=True)  # The last part repeats a run.
                if (wanted := once[rows // len(piece.runs) == places[0]]).size:
                    parts.append((self._stored(piece, index, job), wanted))
        return Result(joined(parts))

    def evaluation(self, found: Findings, episodes: int) -> dict[str, Any]:
        """Play the stored agents, and return the variables that this gives their dataset."""
        study = self.study
        if not study.has_episodes:
            raise ValueError(
                "this task has no episodes to play; `jsarsa report` gives its reward rate"
            )
        if study.is_single:
            return self._play(load(self.folder.agents, study.agent, study.env.spec), 0, episodes)
        gathered = partial(self.pieces.gathered, partial(self._replay, episodes), add=False)
        if isinstance(found, Comparison):
            each = [gathered(*best).reset_coords(drop=True) for best in best_points(found).items()]
            data = xr.concat(each, "point").rename(point="agent")
        else:
            data = gathered(UNNAMED, None)
        return {str(name): (column.dims, column.values) for name, column in data.items()}

    def _train(self, piece: Piece) -> xr.Dataset:
        options: Any = self.study.options | {"runs": piece.runs, "device": self.device}
        if piece.study.is_single:
            episodes = options["evaluate_episodes"]
            with evaluation_ahead(episodes if self.study.has_episodes else None):
                result = self._single(piece)
            played = self._play(result.state, piece.runs.start, episodes)
            return result.dataset().assign(played).expand_dims("point")
        if not self.study.has_episodes or (self.study.compares and not piece.fresh):
            options["evaluate_episodes"] = None
        return sweep(*piece.arguments, checkpoint=piece.place, **options)

    def _single(self, piece: Piece) -> Result:
        if piece.place not in self.trained:
            agent, env = piece.study.agent, piece.study.env
            options: Any = self.study.options | {"runs": piece.runs, "device": self.device}
            if self.folder.start.exists():
                options["start"] = load(self.folder.start, agent, env.spec)
            file = part_file(piece.place, 0)
            self.trained[piece.place] = train(agent, env, self.key, checkpoint=file, **options)
        return self.trained[piece.place]

    def _plan(self, piece: Piece) -> SweepPlan:
        options = self.study.options
        lengths = tuple(map(options.get, ("steps", "episodes", "window", "max_steps")))
        sizes = piece.runs, options.get("num_envs"), lengths
        return SweepPlan.of(*piece.arguments, *sizes, piece.place, device=self.device)

    def _check_finished(self, piece: Piece, index: int) -> None:
        if not is_finished(file := part_file(piece.place, index)):
            raise ValueError(
                f"a study's runs are in its checkpoints, and {file} is gone or damaged"
            )

    def _stored(self, piece: Piece, index: int, job: Job) -> Snapshot:
        self._check_finished(piece, index)
        return Checkpoint(part_file(piece.place, index), job, 0).read()

    def _replay(self, episodes: int, piece: Piece) -> xr.Dataset:
        if piece.study.is_single:
            self._check_finished(piece, 0)
            played = self._play(self._single(piece).state, piece.runs.start, episodes)
            return xr.Dataset(played).expand_dims("point")
        cuts: list[np.ndarray] = []

        def columns(index: int, job: Job) -> dict[str, np.ndarray]:
            return evaluation_columns(job, self._stored(piece, index, job).agents, episodes, cuts)

        data = self._plan(piece).gathered(columns)
        warn_of_cuts(np.concatenate(cuts))
        return data

    def _play(self, agents: Any, first: int, episodes: int) -> dict[str, Any]:
        """Evaluate the agents of a single setting, whose runs are numbered from `first`."""
        study = self.pieces.stored[0].study
        if not study.has_episodes:
            return {}
        num_envs = num_envs_of(agents) or study.options.get("num_envs")
        runs, loop = len(jax.tree.leaves(agents)[0]), make_loop(study.agent, study.env, num_envs)
        numbers = np.zeros(runs, np.int32), first + np.arange(runs)
        job = Job([loop], self.key, *numbers, Budget.of_steps(1, loop.num_envs), device=self.device)
        cuts: list[np.ndarray] = []
        agents = with_keys(jax.tree.map(to_numpy, agents), agents)
        columns = evaluation_columns(job, agents, episodes, cuts)
        warn_of_cuts(cuts[0])
        return {name: ("run", column) for name, column in columns.items()}
