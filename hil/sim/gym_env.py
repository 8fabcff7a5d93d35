"""The simulated rig as a Gymnasium environment. Importing this module registers it."""

from operator import itemgetter
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from hil.config import ConfigSource, Overrides, load_config
from hil.control.observation import FEATURE_INDICES
from hil.sim.episode import reset_episode, step_episode
from hil.sim.scenarios import (
    apply_episode_length,
    build_nominal_batch,
    build_simulation_parameters,
    compute_working_range,
    get_exogenous_input,
    get_scenario,
    sample_scenarios,
)
from hil.storage.references import load_reference

ENVIRONMENT_ID = "hil/MassSpringDamper-v0"

Float32Array = NDArray[np.float32]


class MassSpringDamper(gymnasium.Env[Float32Array, Float32Array]):
    """Observations are the configured features in SI units. An action is a fraction of `limits.force`.

    `train.safety`, `train.randomise` and `train.episode_seconds` apply. The reward is the task's, unshaped.

    Args:
        config: A built-in configuration name, a YAML file or a `Config`.
        overrides: Settings to change, as a mapping of dotted keys or as `key=value` strings.
        render_mode: Must be None: the environment does not render.
    """

    def __init__(
        self, config: ConfigSource = "paper", overrides: Overrides = (), render_mode: None = None
    ) -> None:
        self.config = load_config(config, overrides)
        features = self.config.observation.features
        self._parameters = build_simulation_parameters(self.config, safety=self.config.train.safety)
        self._select_features = itemgetter(*(FEATURE_INDICES[feature] for feature in features))
        self._position_range = compute_working_range(self.config)
        self._batch = build_nominal_batch(apply_episode_length(self.config), load_reference(self.config))
        self._tick_count: int = self._batch.inputs.shape[1] - 1
        max_value = float(np.finfo(np.float32).max)
        self.observation_space = gymnasium.spaces.Box(-max_value, max_value, (len(features),))
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Float32Array, dict[str, Any]]:
        super().reset(seed=seed)
        settings = self.config.train
        if settings.randomise:
            self._batch = sample_scenarios(
                self.config, self.np_random, 1, self._tick_count, self._position_range, settings.edges
            )
        self._scenario, self._inputs = get_scenario(self._batch.parameters, 0), self._batch.inputs[0]
        self._state = reset_episode(self._parameters, self._scenario, get_exogenous_input(self._inputs, 0))
        self._tick = 0
        return self._get_observation(), {}

    def step(self, action: Float32Array) -> tuple[Float32Array, float, bool, bool, dict[str, Any]]:
        self._tick += 1
        requested_force = self.config.limits.force * float(action[0])
        next_input = get_exogenous_input(self._inputs, min(self._tick, self._tick_count))
        result = step_episode(self._parameters, self._scenario, self._state, requested_force, next_input)
        self._state = result.state
        terminated, truncated = bool(result.termination_reason), self._tick >= self._tick_count
        info = {"force": float(result.commanded_force)}
        return self._get_observation(), float(result.reward), terminated, truncated, info

    def _get_observation(self) -> Float32Array:
        return np.array(self._select_features(self._state.observation), np.float32, ndmin=1)


gymnasium.register(ENVIRONMENT_ID, f"{__name__}:{MassSpringDamper.__name__}")
