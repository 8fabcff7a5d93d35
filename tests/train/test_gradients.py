"""Compare each explicit gradient with autograd's gradient of the published loss."""

import math

import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from hil.config.training import TrainSettings
from hil.train.actors import ActorArchitecture, initialize_actor
from hil.train.environment import Transitions
from hil.train.learners.base import compute_discounted_sums
from hil.train.learners.gaussian import compute_tanh_log_jacobian
from hil.train.learners.registry import load_learner_class
from hil.train.networks import Adam, NetworkLayout, TrainableNetwork, initialize_weights

BATCH_SIZE = 32
GAMMA = 0.9


def compute_outputs(layout, parameters, inputs, side_inputs=None):
    """A forward pass that autograd can differentiate."""
    *layer_blocks, side_weights = layout.split_parameters(parameters)
    activations, side_inputs = inputs, inputs if side_inputs is None else side_inputs
    for layer_index, (weights, bias) in enumerate(zip(layer_blocks[::2], layer_blocks[1::2], strict=True)):
        activations = (activations.relu() if layer_index else activations) @ weights + bias
        if layout.side_width and layer_index == layout.side_layer_index:
            activations = activations + side_inputs @ side_weights
    return activations


def compute_critic_loss(layout, parameters, batch, next_values):
    q_values = compute_outputs(layout, parameters, batch.observations, batch.actions)
    td_errors = q_values - batch.rewards - GAMMA * batch.not_terminated * next_values
    return td_errors.square().mean(1).sum()


def clone_parameters_with_grad(network):
    return network.parameters.clone().requires_grad_()


def clone_generator(generator):
    return torch.Generator().set_state(generator.get_state())


def assert_gradient_matches_autograd(network, loss, parameters):
    (expected_gradient,) = torch.autograd.grad(loss, parameters)
    assert expected_gradient.abs().max() > 1e-4
    torch.testing.assert_close(network.optimizer.gradient, expected_gradient, rtol=1e-3, atol=1e-5)


def create_learner(learner_name, **overrides):
    settings = TrainSettings(critic_hidden=(16, 16), batch=BATCH_SIZE, gamma=GAMMA, **overrides)
    architecture = ActorArchitecture(NetworkLayout((3, 8, 2), 3, 1), is_clipped=False)
    generator = torch.Generator().manual_seed(0)
    actor_weights = initialize_actor(architecture, 1.0, generator)
    learner = load_learner_class(learner_name)(settings, architecture, actor_weights, generator)
    learner.actor.parameters += 0.1 * torch.randn(learner.actor.parameters.shape, generator=generator)
    return learner


@pytest.fixture
def batch():
    rows = torch.randn(1, BATCH_SIZE, 10, generator=torch.Generator().manual_seed(1))
    observations, actions, rewards, not_terminated, next_observations = rows.split([3, 2, 1, 1, 3], -1)
    return Transitions(
        observations, actions.tanh(), rewards, (not_terminated > -0.5).float(), next_observations
    )


@pytest.mark.parametrize("member_count", [1, 2])
@pytest.mark.parametrize(
    "layout",
    [NetworkLayout((3, 1)), NetworkLayout((3, 8, 8, 1), 2, 0), NetworkLayout((3, 160, 130, 1), 2, 1)],
)
def test_fit_targets_matches_torch_adam(layout, member_count, batch):
    initial_weights = initialize_weights(layout, torch.Generator().manual_seed(0), member_count)
    network = TrainableNetwork(layout, initial_weights, 1e-3)
    parameters = clone_parameters_with_grad(network)
    optimizer = torch.optim.Adam([parameters], 1e-3)
    for _ in range(3):
        optimizer.zero_grad()
        errors = compute_outputs(layout, parameters, batch.observations, batch.actions) - batch.rewards
        errors.square().mean(1).sum().backward()
        optimizer.step()
        network.fit_targets(batch.observations, batch.actions, batch.rewards)
        torch.testing.assert_close(network.optimizer.gradient, parameters.grad, rtol=1e-3, atol=1e-5)
    torch.testing.assert_close(network.parameters, parameters.detach(), rtol=0, atol=1e-4)


def test_adam_moments_never_become_denormal_under_zero_gradient():
    optimizer = Adam(torch.zeros(40), 1e-3)
    optimizer.gradient.copy_(torch.logspace(-17, 3, 40))
    for _ in range(1500):
        optimizer.apply_gradient()
        optimizer.gradient.zero_()
        for magnitudes in map(abs, optimizer.get_state_dict().values()):
            assert not ((magnitudes > 0) & (magnitudes < torch.finfo().tiny)).any()


@pytest.mark.parametrize("separate_paths", [True, False])
def test_td3_update_matches_autograd(batch, separate_paths):
    td3 = create_learner("td3", separate_paths=separate_paths, td3={"smoothing": 0.4, "smoothing_clip": 0.3})
    actor_layout, critic_layout = td3.actor.layout, td3.critics.layout
    actor_weights, critic_weights = map(clone_parameters_with_grad, (td3.actor, td3.critics))
    target_actor_weights = td3.target_actor.parameters.clone()
    target_critic_weights = td3.target_critics.parameters.clone()
    noise = torch.normal(0.0, 0.4, (1, BATCH_SIZE, 2), generator=clone_generator(td3.generator))

    td3.update_networks(batch)

    next_actions = compute_outputs(actor_layout, target_actor_weights, batch.next_observations).tanh()
    next_actions = (next_actions + noise.clamp(-0.3, 0.3)).clamp(-1, 1)
    next_q_values = compute_outputs(
        critic_layout, target_critic_weights, batch.next_observations, next_actions
    )
    critic_loss = compute_critic_loss(critic_layout, critic_weights, batch, torch.minimum(*next_q_values))
    assert_gradient_matches_autograd(td3.critics, critic_loss, critic_weights)
    actions = compute_outputs(actor_layout, actor_weights, batch.observations).tanh()
    q_values = compute_outputs(critic_layout, td3.critics.parameters, batch.observations, actions)
    assert_gradient_matches_autograd(td3.actor, -q_values[0].mean(), actor_weights)
    torch.testing.assert_close(
        td3.target_actor.parameters, 0.995 * target_actor_weights + 0.005 * td3.actor.parameters
    )
    torch.testing.assert_close(
        td3.target_critics.parameters, 0.995 * target_critic_weights + 0.005 * td3.critics.parameters
    )


@pytest.mark.parametrize(
    ("learner_name", "critic_count", "update_schedule"),
    [("td3", 2, [False, True] * 2), ("ddpg", 1, [True] * 4)],
)
def test_actor_and_target_updates_follow_policy_delay(learner_name, critic_count, update_schedule, batch):
    learner = create_learner(learner_name)
    learner.store_transitions([torch.cat(batch, -1)[0].numpy()])
    for is_update_expected in update_schedule:
        actor_weights, target_weights = (
            learner.copy_actor_weights(),
            learner.target_critics.parameters.clone(),
        )
        learner.run_updates(1)
        assert actor_weights.equal(learner.copy_actor_weights()) != is_update_expected
        assert target_weights.equal(learner.target_critics.parameters) != is_update_expected
    assert learner.critics.member_count == critic_count


def test_sac_update_matches_autograd(batch):
    sac = create_learner("sac", sac={"temperature": 0.3})
    critic_layout, generator = sac.critics.layout, clone_generator(sac.generator)
    actor_weights, critic_weights = map(clone_parameters_with_grad, (sac.actor, sac.critics))
    target_critic_weights = sac.target_critics.parameters.clone()

    def sample_actions(observations):
        mean, log_std = compute_outputs(sac.actor.layout, actor_weights, observations).chunk(2, -1)
        transform = TanhTransform(cache_size=1)
        actions = transform(mean + log_std.exp() * torch.randn(mean.shape, generator=generator))
        distribution = TransformedDistribution(Normal(mean, log_std.exp()), transform)
        return actions, distribution.log_prob(actions).sum(-1, keepdim=True)

    sac.update_networks(batch)

    next_actions, next_log_probs = sample_actions(batch.next_observations)
    next_q_values = compute_outputs(
        critic_layout, target_critic_weights, batch.next_observations, next_actions
    )
    next_values = next_q_values.amin(0) - 0.3 * next_log_probs
    critic_loss = compute_critic_loss(critic_layout, critic_weights, batch, next_values)
    assert_gradient_matches_autograd(sac.critics, critic_loss, critic_weights)
    actions, log_probs = sample_actions(batch.observations)
    q_values = compute_outputs(critic_layout, sac.critics.parameters, batch.observations, actions)
    assert_gradient_matches_autograd(sac.actor, (0.3 * log_probs - q_values.amin(0)).mean(), actor_weights)


@pytest.mark.parametrize(
    ("sac_settings", "expected_sign"),
    [({"target_entropy": -9}, -1), ({"target_entropy": 9}, 1), ({"tune_temperature": False}, 0)],
)
def test_temperature_update_moves_entropy_toward_target(sac_settings, expected_sign, batch):
    learner = create_learner("sac", sac=sac_settings)
    learner.update_networks(batch)
    assert learner.log_temperature.sign().item() == expected_sign


def test_tanh_log_jacobian_is_accurate_where_tanh_saturates():
    raw_actions = torch.tensor([[-60.0], [-1.0], [0.0], [3.0], [60.0]])
    expected_values = [-2 * math.log(math.cosh(raw_action)) for raw_action in raw_actions]
    assert compute_tanh_log_jacobian(raw_actions).flatten().tolist() == pytest.approx(
        expected_values, abs=1e-5
    )


def test_ppo_actor_update_matches_autograd(batch):
    ppo = create_learner("ppo", ppo={"entropy": 0.01})
    actor_weights = clone_parameters_with_grad(ppo.actor)
    mean, log_std = compute_outputs(ppo.actor.layout, actor_weights, batch.observations).chunk(2, -1)
    distribution, raw_actions = Normal(mean, log_std.exp()), mean.detach() + 0.5 * batch.actions
    log_probs = distribution.log_prob(raw_actions).sum(-1, keepdim=True)
    old_log_probs = log_probs.detach() + 0.3 * batch.next_observations[..., :1]

    ppo._update_actor(batch.observations, raw_actions, old_log_probs, batch.rewards)

    ratio = (log_probs - old_log_probs).exp()
    advantages = (batch.rewards - batch.rewards.mean()) / batch.rewards.std(correction=0)
    objective = torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean()
    loss = -objective - 0.01 * distribution.entropy().sum(-1).mean()
    assert_gradient_matches_autograd(ppo.actor, loss, actor_weights)


def test_discounted_sums_include_bootstrap_value():
    discounted_sums = compute_discounted_sums(torch.tensor([1.0, 2.0, 4.0]), 0.5, bootstrap_value=8.0)
    assert discounted_sums.tolist() == [4.0, 6.0, 8.0]
