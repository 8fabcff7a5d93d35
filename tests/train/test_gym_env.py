import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env as check_gymnasium_env
from stable_baselines3.common.env_checker import check_env as check_stable_baselines_env

from hil import api
from hil.controllers.registry import load_controller
from hil.sim.gym_env import ENVIRONMENT_ID


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("config_name", ["paper", "default"])
def test_environment_passes_both_checkers_without_warnings(config_name):
    check_gymnasium_env(gymnasium.make(ENVIRONMENT_ID, config=config_name).unwrapped)
    check_stable_baselines_env(gymnasium.make(ENVIRONMENT_ID, config=config_name))


def test_episode_return_matches_hil_eval(tmp_path):
    env, policy = gymnasium.make(ENVIRONMENT_ID), load_controller("paper")
    observation, _ = env.reset()
    rewards, is_truncated = [], False
    while not is_truncated:
        action = policy.compute_forces(observation[None]) / 10
        observation, reward, is_terminated, is_truncated, _ = env.step(action)
        rewards.append(reward)
        assert not is_terminated
    assert len(rewards) == 1300
    assert sum(rewards) == pytest.approx(api.evaluate("paper", out=tmp_path)["metrics"]["return"], abs=0.01)


def test_leaving_travel_terminates_episode():
    env = gymnasium.make(ENVIRONMENT_ID)
    env.reset()
    step_results = [env.step(np.float32([1])) for _ in range(6)]
    assert [step_result[2] for step_result in step_results] == [False] * 5 + [True]
    assert step_results[-1][1] < -500
