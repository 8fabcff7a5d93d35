"""A user's Gymnasium environment behind flat, validated and reproducible `reset` and `step` calls."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from hil.errors import BadInput
from hil.train.global_rngs import preserve_global_rngs, seed_global_rngs
from hil.train.gym_diagnostics import describe_exception, find_api_violation
from hil.train.gym_loading import EnvironmentLoader
from hil.train.gym_spaces import compute_observation_layout, flatten_observations, validate_action_space

_DEFAULT_MAX_EPISODE_STEPS = 5000  # for an environment with no registered time limit
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_PROBE_SEED = 0

_logger = logging.getLogger(__name__)


class GymAdapter:
    """`reset` and `step` must be called within `activate`."""

    def __init__(self, environment_id: str, seed: int) -> None:
        """Create the environment and try a step, or raise `BadInput`. `seed` seeds its constructor."""
        self._environment_id, self._loader = environment_id, EnvironmentLoader(environment_id)
        self._episode_seed: int | None = None
        self._step_count = 0
        with self.activate():
            self._env = self._loader.create_environment(seed)
        with ExitStack() as cleanup:
            cleanup.callback(self.close)
            try:
                with self.activate():
                    self._read_spaces()
                    is_reproducible = np.array_equal(self._probe_first_step(), self._probe_first_step())
            except BadInput as error:
                with self.activate():
                    violation = find_api_violation(self._env)
                if violation is None:
                    raise
                raise BadInput(f"{error}. Gymnasium's checker reports: {violation}") from error
            cleanup.pop_all()
        if not is_reproducible:
            _logger.warning(
                "warning: %s gives different results after the same seed, so --seed does not determine the "
                "policy. Draw its random numbers from self.np_random, and clear all its state in reset()",
                environment_id,
            )

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Run the environment's code: keep the caller's generators, and raise any failure as `BadInput`."""
        with preserve_global_rngs(), self._loader.extend_module_path():
            try:
                yield
            except (Exception, SystemExit) as error:
                raise BadInput(f"{self._describe_failed_call()}: {describe_exception(error)}") from error

    def reset(self, seed: int) -> NDArray[Any]:
        """Start an episode that depends only on `seed`, and return its first observation."""
        self._episode_seed, self._step_count = seed, 0
        base_env = self._env.unwrapped
        seed_global_rngs(seed)
        for seed_offset, space_name in enumerate(("observation_space", "action_space"), start=1):
            if hasattr(base_env, space_name):  # only a wrapper may define it
                getattr(base_env, space_name).seed(seed + seed_offset)  # not the stream of np_random
        if isinstance(base_env.np_random, np.random.Generator):
            gymnasium.Env.reset(base_env, seed=seed)  # many environments omit super().reset(seed=seed)
        return self._convert_observation(self._env.reset(seed=seed)[0])

    def step(self, flat_action: NDArray[Any]) -> tuple[NDArray[Any], float, bool, bool]:
        """Return the flat observation, the reward, and whether the episode is terminated and truncated."""
        self._step_count += 1
        space = self.action_space
        action = flat_action.reshape(space.shape).astype(space.dtype, copy=False)
        action = np.minimum(np.maximum(action, space.low), space.high)  # rounding can exceed the bounds
        observation, reward, is_terminated, is_truncated, _ = self._env.step(action)
        flat_observation = self._convert_observation(observation)
        return flat_observation, _convert_reward(reward), bool(is_terminated), bool(is_truncated)

    def close(self) -> None:
        """A failure is only logged, so that it hides neither the result nor an earlier error."""
        with self.activate():
            try:
                self._env.close()
            except Exception as error:
                _logger.warning(
                    "warning: %s failed in close(): %s", self._environment_id, describe_exception(error)
                )

    def _read_spaces(self) -> None:
        spec, declared_space = self._env.spec, self._env.observation_space
        self.max_episode_steps = (spec and spec.max_episode_steps) or _DEFAULT_MAX_EPISODE_STEPS
        self.action_space = validate_action_space(self._env.action_space)
        self._env = flatten_observations(self._env)
        self.observation_space = cast(Box, self._env.observation_space)
        self.observation_layout = compute_observation_layout(declared_space)

    def _probe_first_step(self) -> NDArray[Any]:
        first_observation = self.reset(_PROBE_SEED).copy()  # the environment may reuse its buffer
        next_observation, reward, _, _ = self.step(self.action_space.low / 2 + self.action_space.high / 2)
        return np.hstack([first_observation, next_observation, reward])

    def _convert_observation(self, observation: Any) -> NDArray[Any]:
        values, expected_size = np.ravel(observation), self.observation_space.low.size
        if values.dtype.kind not in "biuf":
            raise BadInput(f"the observation must be an array of numbers, not {observation!r:.60}")
        if values.size != expected_size:
            raise BadInput(
                f"the observation has size {values.size}, but observation_space has size {expected_size}"
            )
        if not float(np.abs(values).max()) <= _FLOAT32_MAX:
            raise BadInput(f"the observation is not finite as float32: {values}")
        return values

    def _describe_failed_call(self) -> str:
        if self._episode_seed is None:
            return f"cannot make the environment {self._environment_id}"
        reset_call = f"reset(seed={self._episode_seed})"
        call = f"step {self._step_count} after {reset_call}" if self._step_count else reset_call
        return f"{self._environment_id} failed in {call}"


def _convert_reward(reward: Any) -> float:
    """Accept a number, or an array or a tensor with one element."""
    if not isinstance(reward, float):
        values = np.asarray(reward)
        if values.size != 1 or values.dtype.kind not in "biuf":
            hint = ": return the sum of its terms" if values.size > 1 else ""
            raise BadInput(f"the reward must be one number, not {reward!r:.60}{hint}")
        reward = values.item()
    if not abs(reward) <= _FLOAT32_MAX:
        raise BadInput(f"the reward is not finite as float32: {reward}")
    return float(reward)
