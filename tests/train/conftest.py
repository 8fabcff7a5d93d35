import gymnasium
import numpy as np
import pytest
import torch

torch.set_num_threads(1)  # test processes run in parallel


class TargetActionEnv(gymnasium.Env):
    """Rewards proximity to `OPTIMAL_ACTION`, within action bounds that are neither unit nor symmetric."""

    OPTIMAL_ACTION = np.array([9.0, -25.0])
    observation_space = gymnasium.spaces.Box(0.0, 1.0, (1,))
    action_space = gymnasium.spaces.Box(np.float32([2, -30]), np.float32([12, -10]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([0.5]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return np.float32([0.5]), -float(np.abs(action - self.OPTIMAL_ACTION).sum()), False, False, {}


class ConstantRewardEnv(TargetActionEnv):
    """Returns `reward` at each step. Unless `is_terminal`, only the time limit ends an episode."""

    def __init__(self, is_terminal=False, reward=1.0):
        self.is_terminal, self.reward = is_terminal, reward

    def step(self, action):
        return np.float32([0.5]), self.reward, self.is_terminal, False, {}


@pytest.fixture(autouse=True)
def os_nice_mock(mocker):
    """Without it, `hil train` would lower the priority of every later test in this process."""
    return mocker.patch("os.nice", return_value=0)


@pytest.fixture(autouse=True, scope="session")
def _register_environments():
    for environment_id, entry_point, keyword_arguments in (
        ("TargetAction-v0", TargetActionEnv, {}),
        ("ConstantReward-v0", ConstantRewardEnv, {}),
        ("Terminal-v0", ConstantRewardEnv, {"is_terminal": True}),
        ("NanReward-v0", ConstantRewardEnv, {"reward": np.nan}),
    ):
        if environment_id not in gymnasium.registry:
            gymnasium.register(environment_id, entry_point, max_episode_steps=5, kwargs=keyword_arguments)
