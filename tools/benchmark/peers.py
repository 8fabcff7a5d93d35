"""Benchmark Stable-Baselines3 or SBX in a separate process: takes `TASK LIBRARY ALGO ...` and prints JSON.

A peer's training time excludes its evaluations and, like hil's, imports and compilation: timing starts after
the first block of updates.
"""

import json
import math
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from statistics import fmean
from typing import Any

import gymnasium
import numpy as np
import psutil
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise

from hil.sim.gym_env import MassSpringDamper
from tools.benchmark.learning import BATCH_SIZE, PENDULUM_THRESHOLD, PENDULUM_WINDOW, RETURN_THRESHOLDS
from tools.benchmark.measure import measure_rate

_UPDATES_PER_BLOCK = 32
_REWARD_SCALE = 0.01
_OBSERVATION_OFFSET = np.float32([1.5, 0, 1.5, 0, 0, 0])
_OBSERVATION_SCALE = np.float32([1 / 1.5, 1, 1, 5, 1, 1])


def _create_action_noise(std: float) -> NormalActionNoise:
    return NormalActionNoise(np.zeros(1), np.full(1, std))


def _create_rig_env(is_tuned: bool, is_training: bool) -> gymnasium.Env[Any, Any]:
    """Tuned peers get the same advantages as paper-fast: normalized inputs and short training episodes."""
    overrides = {"observation.integral_limit": 1.0} if is_tuned else {}
    if is_tuned and is_training:
        overrides["train.episode_seconds"] = 20.0
    env: gymnasium.Env[Any, Any] = MassSpringDamper("paper", overrides)
    if is_tuned:
        env = gymnasium.wrappers.TransformObservation(
            env, lambda observation: (observation - _OBSERVATION_OFFSET) * _OBSERVATION_SCALE, None
        )
    if is_training:
        env = gymnasium.wrappers.TransformReward(env, lambda reward: _REWARD_SCALE * float(reward))
    return env


def _create_rig_model(algorithm_class: Any, is_tuned: bool, seed: int) -> Any:
    hyperparameters: dict[str, Any] = {
        "seed": seed,
        "batch_size": BATCH_SIZE,
        "learning_starts": 992,
        "policy_kwargs": {"net_arch": [64, 64]},
    }
    if not is_tuned:
        return algorithm_class(
            "MlpPolicy",
            _create_rig_env(is_tuned, is_training=True),
            action_noise=_create_action_noise(0.05),
            learning_rate=1e-3,
            train_freq=_UPDATES_PER_BLOCK,
            gradient_steps=_UPDATES_PER_BLOCK,
            **hyperparameters,
        )
    return algorithm_class(
        "MlpPolicy",
        make_vec_env(lambda: _create_rig_env(is_tuned, is_training=True), 16, seed),
        action_noise=_create_action_noise(0.01),
        target_policy_noise=0.005,
        learning_rate=3e-3,
        train_freq=2,
        gradient_steps=16,
        gamma=0.8,
        tau=0.05,
        **hyperparameters,
    )


def _compute_deterministic_return(model: Any, env: gymnasium.Env[Any, Any]) -> float:
    episode_return, observation, is_done = 0.0, env.reset()[0], False
    while not is_done:
        action, _ = model.predict(observation, deterministic=True)
        observation, reward, is_terminated, is_truncated, _ = env.step(action)
        episode_return, is_done = episode_return + float(reward), is_terminated or is_truncated
    return episode_return


def measure_time_to_thresholds(
    algorithm_class: Any, is_tuned: bool, seed: int, timeout: float
) -> dict[str, Any]:
    """Return the training time to each return threshold, and the process time to the first, in s."""
    model = _create_rig_model(algorithm_class, is_tuned, seed)
    evaluation_env = _create_rig_env(is_tuned, is_training=False)
    model.learn(model.learning_starts + _UPDATES_PER_BLOCK)
    startup_seconds = time.time() - psutil.Process().create_time()
    training_seconds, best_return, threshold_times = (
        0.0,
        -math.inf,
        dict.fromkeys(RETURN_THRESHOLDS, math.inf),
    )
    while training_seconds < timeout and best_return < max(RETURN_THRESHOLDS):
        start_time = time.perf_counter()
        model.learn(1024 if is_tuned else 2048, reset_num_timesteps=False)
        training_seconds += time.perf_counter() - start_time
        best_return = max(best_return, _compute_deterministic_return(model, evaluation_env))
        for threshold in RETURN_THRESHOLDS:
            if best_return >= threshold:
                threshold_times[threshold] = min(threshold_times[threshold], training_seconds)
    return {
        "marks": list(threshold_times.values()),
        "whole": startup_seconds + threshold_times[RETURN_THRESHOLDS[0]],
        "best": best_return,
    }


def measure_update_rate(algorithm_class: Any, hidden_sizes: list[int]) -> float:
    """Return the updates per second from a filled replay buffer, at the faster of one thread and all."""
    env = _create_rig_env(is_tuned=False, is_training=True)
    model = algorithm_class("MlpPolicy", env, learning_starts=2000, policy_kwargs={"net_arch": hidden_sizes})
    model.learn(2000)
    train_block = partial(model.train, gradient_steps=_UPDATES_PER_BLOCK, batch_size=BATCH_SIZE)
    update_rates = []
    for thread_count in {1, torch.get_num_threads()}:
        torch.set_num_threads(thread_count)
        update_rates.append(measure_rate(train_block, _UPDATES_PER_BLOCK))
    return max(update_rates)


class _EarlyStoppingCallback(BaseCallback):
    """Stops training when Pendulum is solved, or after `timeout` seconds."""

    def __init__(self, timeout: float) -> None:
        super().__init__()
        self.deadline, self.is_solved = time.perf_counter() + timeout, False

    def _on_step(self) -> bool:
        recent_returns = [episode["r"] for episode in self.model.ep_info_buffer or ()]
        self.is_solved = (
            len(recent_returns) == PENDULUM_WINDOW and fmean(recent_returns) >= PENDULUM_THRESHOLD
        )
        return not self.is_solved and time.perf_counter() < self.deadline


def measure_pendulum_time(algorithm_class: Any, is_tuned: bool, seed: int, timeout: float) -> float:
    """Return the seconds to solve Pendulum-v1, with RL Baselines3 Zoo's settings or, if `is_tuned`, hil's."""
    hyperparameters: dict[str, Any] = {"learning_rate": 1e-3}
    if algorithm_class.__name__ == "TD3":
        hyperparameters |= {"gamma": 0.98, "buffer_size": 200_000, "learning_starts": 10_000}
        hyperparameters |= {
            "action_noise": _create_action_noise(0.1),
            "policy_kwargs": {"net_arch": [400, 300]},
        }
    if algorithm_class.__module__.startswith("sbx"):
        hyperparameters |= {"train_freq": _UPDATES_PER_BLOCK, "gradient_steps": _UPDATES_PER_BLOCK}
    if is_tuned:
        hyperparameters |= {"learning_rate": 2e-3, "gamma": 0.98, "tau": 0.02, "batch_size": BATCH_SIZE}
        hyperparameters |= {"learning_starts": 400, "policy_kwargs": {"net_arch": [64, 64]}}
    model = algorithm_class(
        "MlpPolicy", "Pendulum-v1", seed=seed, stats_window_size=PENDULUM_WINDOW, **hyperparameters
    )
    model.learn(model.learning_starts + _UPDATES_PER_BLOCK)
    start_time, callback = time.perf_counter(), _EarlyStoppingCallback(timeout)
    model.learn(10**9, callback, reset_num_timesteps=False)
    return time.perf_counter() - start_time if callback.is_solved else math.inf


_TASKS: dict[str, Callable[..., object]] = {
    "returns": measure_time_to_thresholds,
    "updates": measure_update_rate,
    "pendulum": measure_pendulum_time,
}


def main() -> None:
    task_name, library_name, algorithm_name, *json_arguments = sys.argv[1:]
    if task_name == "returns":
        torch.set_num_threads(1)  # the faster choice for small networks
    algorithm_class = getattr(import_module(library_name), algorithm_name.upper())
    print(json.dumps(_TASKS[task_name](algorithm_class, *map(json.loads, json_arguments))))


if __name__ == "__main__":
    main()
