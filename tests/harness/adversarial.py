"""Adversarial policies, which try to drive the mass beyond its position limits."""

import math
from itertools import count
from random import Random

from hil.config import Config
from hil.control.observation import Observation
from hil.control.step import StepFunction


def sample_adversarial_policy(rng: Random, config: Config) -> StepFunction:
    make_policy = rng.choice(
        (
            _make_constant_policy,
            _make_bang_bang_policy,
            _make_resonant_policy,
            _make_random_policy,
            _make_limit_seeking_policy,
        )
    )
    return make_policy(rng, config)


def _sample_force_magnitude(rng: Random, config: Config) -> float:
    """Two thirds of the samples equal or exceed `limits.force`."""
    return config.limits.force * rng.choice((rng.random(), rng.random(), 1.0, 1.0, 3.0, 1e30))


def _make_constant_policy(rng: Random, config: Config) -> StepFunction:
    force = rng.choice((1, -1)) * _sample_force_magnitude(rng, config)
    return lambda _: force


def _make_bang_bang_policy(rng: Random, config: Config) -> StepFunction:
    """A square wave: a long period accelerates the mass from limit to limit, a short one vibrates it."""
    force = rng.choice((1, -1)) * _sample_force_magnitude(rng, config)
    tick_indices = count(rng.randrange(12))
    half_period_ticks = rng.randint(1, 12)
    return lambda _: force if next(tick_indices) // half_period_ticks % 2 else -force


def _make_resonant_policy(rng: Random, config: Config) -> StepFunction:
    """Excite an oscillation around a random position, with a force in phase with the velocity."""
    limits = config.limits
    bias_force = config.plant.stiffness * rng.uniform(limits.position_min, limits.position_max)
    amplitude = limits.force * rng.choice((0.05, 0.1, 0.3, 1.0))
    return lambda observation: bias_force + math.copysign(amplitude, observation.v)


def _make_random_policy(rng: Random, config: Config) -> StepFunction:
    amplitude = _sample_force_magnitude(rng, config)
    return lambda observation: config.plant.stiffness * observation.x + rng.uniform(-amplitude, amplitude)


def _make_limit_seeking_policy(rng: Random, config: Config) -> StepFunction:
    """Approach a limit slowly, to minimize the braking distance, then apply full force towards it."""
    limits, plant, rate = config.limits, config.plant, config.loop.rate
    direction, limit = rng.choice(((1, limits.position_max), (-1, limits.position_min)))
    target_position = limit - direction * limits.travel * rng.uniform(0.0, 0.05)
    tick_indices, approach_tick_count = count(), rng.randint(15, 60)
    kd = 0.4 * plant.mass * rate

    def compute_force(observation: Observation) -> float:
        if next(tick_indices) >= approach_tick_count:
            return direction * limits.force
        target_velocity = 0.15 * rate * (target_position - observation.x)
        return plant.stiffness * target_position + kd * (target_velocity - observation.v)

    return compute_force
