"""The closed-loop equilibrium of a recurrent policy, which is a fixed point of its state as well.

A recurrent network can have many fixed points, so a simulation selects the one that a run reaches. Newton's
method then refines it, and also finds an unstable one.
"""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from hil.config import Config
from hil.control.linear import Matrix, discretize_with_delay
from hil.control.observation import FEATURE_INDICES, Observation, update_observation
from hil.control.parameters import build_observation_parameters
from hil.control.scales import compute_characteristic_scales
from hil.controllers.equilibrium import Equilibrium, build_steady_observation
from hil.controllers.policy_function import PolicyFunction, StatefulStepFunction
from hil.controllers.policy_jacobian import differentiate_policy
from hil.numeric import clamp

_SIMULATION_TIME_SCALES = 400
_MAX_SIMULATION_TICKS = 2000
_DRIFT_TICK_COUNT = 16
# Fractions of the force limit. The looser one allows for float16 and for states that never quite settle.
_CONVERGED_DRIFT = 1e-6
_MAX_DRIFT = 2e-3
_MAX_ITERATION_COUNT = 12
_MIN_IMPROVEMENT_FACTOR = 0.95
_SINGULAR_VALUE_CUTOFFS = (1e-9, 1e-5, 1e-3)
_STEP_FRACTIONS = (1.0, 0.5, 0.1)
_OBSERVATION_STEP = 1e-6  # for finite differences, relative to the scales of x, ie and ila
_INTEGRAL_INDICES = [FEATURE_INDICES["ie"], FEATURE_INDICES["ila"]]
_STATE_OFFSET = 3  # a point is [x, ie, ila, *state]


def find_recurrent_equilibrium(
    policy: PolicyFunction, config: Config, compute_holding_force: Callable[[float], float], r: float
) -> Equilibrium | None:
    """Return an equilibrium within the travel for the reference `r`, or None if none is found."""
    solver = _EquilibriumSolver(policy, config, compute_holding_force, r)
    initial_point = np.append([r, 0.0, 0.0], np.zeros(policy.state_size))
    return solver.refine_point(solver.simulate_loop(initial_point)) or solver.refine_point(initial_point)


class _EquilibriumSolver:
    def __init__(
        self,
        policy: PolicyFunction,
        config: Config,
        compute_holding_force: Callable[[float], float],
        r: float,
    ) -> None:
        self._policy, self._config, self._r = policy, config, r
        self._compute_holding_force = compute_holding_force
        self._parameters = build_observation_parameters(config)
        self._scales = compute_characteristic_scales(config)

    def simulate_loop(self, point: Matrix) -> Matrix:
        """Return the mean point over the last quarter of a frictionless run from `point`."""
        plant, limits, period = self._config.plant, self._config.limits, self._config.loop.period
        delay = min(self._config.loop.actuation_delay + plant.lag, period)
        plant_a, plant_b = discretize_with_delay(plant.mass, plant.damping, plant.stiffness, period, delay)
        tick_count = min(round(_SIMULATION_TIME_SCALES * self._scales.time / period), _MAX_SIMULATION_TICKS)
        observation, step_function = self._build_observation(point), StatefulStepFunction(self._policy)
        points = []
        for _ in range(tick_count):
            points.append(np.append([observation.x, observation.ie, observation.ila], step_function.state))
            if not math.isfinite(force := step_function(observation)):
                return point
            force = clamp(force, -limits.force, limits.force)
            # The part of the holding force that the linear plant lacks acts as a load.
            load = plant.stiffness * observation.x - self._compute_holding_force(observation.x)
            plant_state = [observation.x, observation.v, observation.u1 + load]
            x, v = (plant_a[:2] @ plant_state + plant_b[:2] * (force + load)).tolist()
            if not limits.position_min <= x <= limits.position_max:
                x, v = clamp(x, limits.position_min, limits.position_max), 0.0
            observation = update_observation(self._parameters, observation, force, x, v, self._r, 0.0)
        mean_point: Matrix = np.mean(points[-tick_count // 4 :], axis=0)
        return mean_point

    def refine_point(self, point: Matrix) -> Equilibrium | None:
        drift = self._measure_drift(point)
        for _ in range(_MAX_ITERATION_COUNT):
            if drift < _CONVERGED_DRIFT:
                break
            candidates = [
                (self._measure_drift(point + step), point + step) for step in self._list_steps(point)
            ]
            previous_drift = drift
            drift, point = min([(drift, point), *candidates], key=lambda candidate: candidate[0])
            if drift >= _MIN_IMPROVEMENT_FACTOR * previous_drift:
                break
        if drift > _MAX_DRIFT:
            return None
        return Equilibrium(self._build_observation(point), point[_STATE_OFFSET:])

    def _measure_drift(self, point: Matrix) -> float:
        """Return the largest net force on a mass that is fixed at `point`, relative to the force limit.

        Unlike the change of the state, this has a known unit, and ignores a state that has no effect.
        """
        limits = self._config.limits
        if not limits.position_min <= point[0] <= limits.position_max:
            return math.inf
        observation, drift = self._build_observation(point), 0.0
        step_function = StatefulStepFunction(self._policy, point[_STATE_OFFSET:])
        for _ in range(_DRIFT_TICK_COUNT):
            if not math.isfinite(force := step_function(observation)):
                return math.inf
            drift = max(drift, abs(clamp(force, -limits.force, limits.force) - observation.u1))
            observation = self._advance_observation(observation)
        return drift / limits.force

    def _list_steps(self, point: Matrix) -> list[Matrix]:
        """Return Newton steps of several lengths and ranks, because a fixed point need not be isolated."""
        time, length, force = self._scales
        point_scales = np.append([length, length * time, length * time], np.ones(self._policy.state_size))
        residual_scales = np.append(force, point_scales[1:])
        residual, jacobian = self._linearize_residual(point, point_scales)
        if not (np.isfinite(residual).all() and np.isfinite(jacobian).all()):
            return []
        u, singular_values, vt = np.linalg.svd(jacobian * point_scales / residual_scales[:, None])
        components = -(residual / residual_scales) @ u / singular_values
        return [
            fraction * point_scales * (np.where(singular_values > cutoff, components, 0.0) @ vt)
            for cutoff, fraction in product(_SINGULAR_VALUE_CUTOFFS, _STEP_FRACTIONS)
        ]

    def _linearize_residual(self, point: Matrix, point_scales: Matrix) -> tuple[Matrix, Matrix]:
        """Return [net force, the changes of ie, ila and the state in one tick], and its Jacobian."""
        state, (frames, targets) = point[_STATE_OFFSET:], self._compute_steady_terms(point)
        outputs = np.column_stack(self._policy.evaluate(frames[None], state[None]))[0]
        policy_jacobian = differentiate_policy(self._policy, self._config, frames, state)
        # The policy's outputs are the force and the state, so the rows of ie and ila have no such term.
        residual = np.insert(outputs, [1, 1], 0.0) - np.append(targets, state)
        frame_jacobian, state_jacobian = np.hsplit(np.insert(policy_jacobian, [1, 1], 0.0, 0), [len(frames)])
        jacobian = np.zeros((len(point), len(point)))
        jacobian[:, _STATE_OFFSET:] = state_jacobian - np.eye(len(point))[:, _STATE_OFFSET:]
        for index, step in enumerate(_OBSERVATION_STEP * point_scales[:_STATE_OFFSET]):
            moved_point = point + step * (np.arange(len(point)) == index)
            moved_frames, moved_targets = self._compute_steady_terms(moved_point)
            jacobian[:, index] = frame_jacobian @ (moved_frames - frames) / step
            jacobian[:_STATE_OFFSET, index] -= (moved_targets - targets) / step
        return residual, jacobian

    def _compute_steady_terms(self, point: Matrix) -> tuple[Matrix, Matrix]:
        """Return the frames at `point`, and [holding force, the decreases of ie and ila in one tick]."""
        observation = self._build_observation(point)
        next_observation = self._advance_observation(observation)
        # An integral that the policy does not take need not settle.
        decreases = [
            observation[index] - next_observation[index] if index in self._policy.feature_indices else 0.0
            for index in _INTEGRAL_INDICES
        ]
        return self._policy.build_steady_frames([observation])[0], np.array([observation.u1, *decreases])

    def _build_observation(self, point: Matrix) -> Observation:
        x, ie, ila = point[:_STATE_OFFSET].tolist()
        return build_steady_observation(self._parameters, self._compute_holding_force(x), x, self._r, ie, ila)

    def _advance_observation(self, observation: Observation) -> Observation:
        """Return the next observation of a mass that stays at rest."""
        return update_observation(
            self._parameters, observation, observation.u1, observation.x, 0.0, self._r, 0.0
        )
