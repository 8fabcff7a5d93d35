from contextlib import closing

import numpy as np
import pytest
import torch

from hil.config import load_config
from hil.sim import episode, sensor
from hil.sim.gym_env import MassSpringDamper
from hil.train import compiled_actor
from hil.train.actors import ActorArchitecture, initialize_actor, predict_actions
from hil.train.compiled_actor import allocate_workspace, compute_single_action
from hil.train.jit import compute_cache_key
from hil.train.learners.registry import build_actor_architecture
from hil.train.networks import NetworkLayout, initialize_weights
from hil.train.normalization import Normalization
from hil.train.replay_buffer import ReplayBuffer
from hil.train.rig_environment import RigEnvironment
from hil.train.rollout import CACHE_KEY_MODULES

INITIAL_CONTROLLER_OVERRIDES = {
    "train.skip": True,
    "train.starting_law": True,
    "train.hidden": [8],
    "train.evolved_hidden": [8],
}


def create_environment_and_actor(config, thread_count=1):
    environment = RigEnvironment(config, thread_count)
    architecture = build_actor_architecture(config.train, environment.normalization)
    actor_weights = initialize_actor(architecture, 0.3, torch.Generator().manual_seed(0))
    environment.apply_initial_controller(architecture, actor_weights)
    return environment, architecture, actor_weights


@pytest.mark.parametrize("is_clipped", [False, True])
@pytest.mark.parametrize(
    "layout",
    [
        NetworkLayout((4, 1)),
        NetworkLayout((4, 5, 2), 4, 1),
        NetworkLayout((4, 64, 33, 2), 4, 2),
        NetworkLayout((4, 40, 9, 7, 1), 0, 3),
    ],
)
def test_compiled_actor_matches_torch_on_smooth_and_discontinuous_inputs(layout, is_clipped):
    architecture, rng = ActorArchitecture(layout, is_clipped), np.random.default_rng(0)
    actor_weights = 2 * initialize_weights(layout, torch.Generator().manual_seed(0))
    workspace, noise = allocate_workspace(architecture), np.zeros(architecture.action_dim, "f")
    random_walk = 0.05 * rng.standard_normal((500, 4)).cumsum(0)
    observations = np.vstack([random_walk, rng.standard_normal((1500, 4))]).astype("f")
    actions = []
    for step, observation in enumerate(observations):
        compute_single_action(workspace, actor_weights.numpy(), observation, noise, step == 0)
        actions.append(workspace.actions.copy())
    identity_normalization = Normalization(*np.float32([0, 1, 0, 1]))
    expected_actions = predict_actions(architecture, identity_normalization, actor_weights, observations)
    np.testing.assert_allclose(actions, expected_actions, atol=1e-4)


@pytest.mark.parametrize("config_name", ["paper", "default"])
def test_compiled_episode_matches_interpreted_episode(config_name):
    overrides = INITIAL_CONTROLLER_OVERRIDES | {"train.episode_seconds": 8, "train.shaping.crash": 0}
    config = load_config(config_name, overrides)
    environment, architecture, actor_weights = create_environment_and_actor(config)
    normalization, observation_dim = environment.normalization, len(config.observation.features)
    scenarios = environment.sample_scenarios(np.random.default_rng(3), 1)
    rollout = environment.run_episodes(architecture, actor_weights[None], scenarios, record_trajectories=True)
    (trajectory,) = rollout.trajectories

    gym_env, episode_return = MassSpringDamper(config), 0.0
    gym_env.np_random = np.random.default_rng(3)
    observation, _ = gym_env.reset()
    for row in trajectory:
        inputs = (observation - normalization.observation_offset) * normalization.observation_scale
        assert inputs == pytest.approx(row[:observation_dim], abs=1e-4)
        force = predict_actions(architecture, normalization, actor_weights, observation[None])
        assert force == pytest.approx(10 * row[observation_dim], abs=1e-3)
        action = row[observation_dim : observation_dim + 1]
        observation, reward, is_terminated, is_truncated, _ = gym_env.step(action)
        episode_return += reward
    assert (rollout.step_count, is_terminated, is_truncated) == (80, False, True)
    assert rollout.returns[0] == pytest.approx(episode_return, rel=1e-5)
    assert trajectory[:, observation_dim + 2].all(), "truncation must not be recorded as termination"
    assert (trajectory[1:, :observation_dim] == trajectory[:-1, -observation_dim:]).all()


def test_rollouts_are_independent_of_thread_count():
    config, results = load_config("default", INITIAL_CONTROLLER_OVERRIDES), []
    for thread_count in (1, 3):
        environment, architecture, actor_weights = create_environment_and_actor(config, thread_count)
        perturbations = 0.02 * torch.randn(9, len(actor_weights), generator=torch.Generator().manual_seed(0))
        with closing(environment):
            scenarios = environment.sample_scenarios(np.random.default_rng(0), 7)
            rollout = environment.run_episodes(
                architecture, actor_weights + perturbations, scenarios, record_trajectories=True
            )
        results.append((rollout.fitness.tolist(), np.vstack(rollout.trajectories).tolist()))
    assert results[0] == results[1]


@pytest.mark.parametrize(("crash_weight", "has_higher_crash_fitness"), [(0, True), (1, False)])
def test_skipped_tick_cost_removes_incentive_to_crash(crash_weight, has_higher_crash_fitness):
    config = load_config("paper", {"train.hidden": [], "train.shaping.crash": crash_weight})
    environment, architecture, _ = create_environment_and_actor(config)
    population = torch.zeros(2, architecture.layout.parameter_count)
    population[1, -1] = np.arctanh(0.2)  # holds the start position, 0.5 m from the reference
    rollout = environment.run_episodes(
        architecture, population, environment.evaluation_scenarios, record_trajectories=True
    )
    assert rollout.crash_counts.tolist() == [1, 0] and rollout.returns[0] > rollout.returns[1]
    assert rollout.returns[1] == pytest.approx(-1300 * (25 + 0.4), rel=1e-5)
    assert (rollout.fitness[0] > rollout.fitness[1]) == has_higher_crash_fitness
    not_terminated = rollout.trajectories[0][:, 8].tolist()
    assert not_terminated == [1] * (len(not_terminated) - 1) + [0]


@pytest.mark.parametrize(
    ("module", "constant_name"),
    [(sensor, "VELOCITY_WINDOW"), (episode, "EXPIRY_PERIODS"), (compiled_actor, "LOG_STD_MIN")],
)
def test_kernel_cache_key_depends_on_compiled_constant(module, constant_name, monkeypatch):
    original_key = compute_cache_key(CACHE_KEY_MODULES)
    monkeypatch.setattr(module, constant_name, 2 * getattr(module, constant_name))
    assert compute_cache_key(CACHE_KEY_MODULES) != original_key


def test_replay_buffer_retains_most_recent_rows():
    replay_buffer, generator = ReplayBuffer(5, 1), torch.Generator().manual_seed(0)
    for new_values, expected_values in (
        ([1, 2], {1, 2}),
        ([3, 4, 5, 6], {2, 3, 4, 5, 6}),
        (range(10, 22), set(range(17, 22))),
    ):
        replay_buffer.add_transitions(np.float32(new_values)[:, None])
        assert set(replay_buffer.sample_transitions(200, generator).flatten().tolist()) == expected_values
