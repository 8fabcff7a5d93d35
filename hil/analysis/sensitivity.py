"""One-factor limits: how far a single parameter can deviate on the configured rig before control is lost."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple, TypedDict

from hil.config import Config
from hil.control.scales import compute_characteristic_scales
from hil.controllers.base import Controller
from hil.sim.episode import MAX_DELAY_PERIODS, ExogenousInput, Scenario
from hil.sim.plant import Plant
from hil.sim.rollout import compute_episode_metrics, simulate_episode
from hil.sim.scenarios import (
    build_nominal_scenario,
    build_simulation_parameters,
    compute_episode_tick_count,
    compute_working_range,
)
from hil.sim.sensor import Sensor, generate_noise

# Of the travel. A larger steady error, like a safety stop, is a loss of control.
MAX_STEADY_ERROR_FRACTION = 0.01
_NOISE_SEED = 2**32 - 1
_SCAN_STEP_COUNT = 4
_BISECTION_COUNT = 4


class Factor(NamedTuple):
    name: str  # its key in the result
    parameter_name: str  # a field of Plant or Sensor, or delay or load
    unit: str
    search_end: float  # the search starts at the configured value


class ParameterLimit(TypedDict):
    unit: str
    nominal: float
    held: float | None  # the furthest value found at which control is kept
    lost: float | None  # the nearest value found at which it is lost


def list_factors(config: Config) -> list[Factor]:
    plant, limits = config.plant, config.limits
    time_scale, length_scale, force_scale = compute_characteristic_scales(config)
    max_extension = max(abs(limits.position_min), abs(limits.position_max))
    return [
        Factor("mass_low", "mass", "kg", plant.mass / 10),
        Factor("mass_high", "mass", "kg", plant.mass * 5),
        Factor("stiffness_low", "stiffness", "N/m", 0.0),
        Factor("stiffness_high", "stiffness", "N/m", plant.stiffness + 2 * force_scale / max_extension),
        Factor("damping_low", "damping", "N s/m", 0.0),
        Factor("damping_high", "damping", "N s/m", plant.damping + 5 * plant.mass / time_scale),
        Factor("coulomb", "coulomb", "N", force_scale),
        Factor("delay", "delay", "s", (MAX_DELAY_PERIODS - 0.01) * config.loop.period),
        Factor("load_low", "load", "N", -force_scale),
        Factor("load_high", "load", "N", force_scale),
        Factor("position_noise", "position_noise", "m", 2 * length_scale),
        Factor("velocity_noise", "velocity_noise", "m/s", length_scale / time_scale),
        Factor("bias", "bias", "m", 2 * MAX_STEADY_ERROR_FRACTION * limits.travel),
        Factor("resolution", "resolution", "m", length_scale),
        Factor("dead_zone", "dead_zone", "N", force_scale),
        Factor("lag", "lag", "s", 4 * time_scale),
        Factor("dropout", "dropout", "share", 0.6),
        Factor("cubic", "cubic", "N/m^3", abs(plant.cubic) + 2 * force_scale / max_extension**3),
    ]


class SensitivityAnalysis:
    """Simulates one manoeuvre of `controller` on the rig of `config`, with one parameter changed."""

    def __init__(self, controller: Controller, config: Config) -> None:
        self._controller, self._config = controller, config
        self._simulation_parameters = build_simulation_parameters(config)
        self._tick_count = compute_episode_tick_count(config)
        self._noise_samples = list(islice(generate_noise(_NOISE_SEED), self._tick_count + 1))
        min_position, max_position = compute_working_range(config)
        self._start_position, self._first_reference, self._second_reference = (
            min_position + fraction * (max_position - min_position) for fraction in (0.5, 0.8, 0.2)
        )
        plant, sensor, delay, _ = build_nominal_scenario(config)
        self._nominal_values = {**plant._asdict(), **sensor._asdict(), "delay": delay, "load": 0.0}
        # Every factor's search begins with the same nominal episode.
        self._result_cache: dict[tuple[float, ...], bool] = {}

    def find_parameter_limit(self, factor: Factor) -> ParameterLimit:
        nominal_value = self._nominal_values[factor.parameter_name]

        def interpolate_value(fraction: float) -> float:
            """Quadratic, for finer steps near the nominal value."""
            return float(nominal_value + (factor.search_end - nominal_value) * fraction**2)

        def is_controlled_at(fraction: float) -> bool:
            parameter_values = self._nominal_values | {factor.parameter_name: interpolate_value(fraction)}
            cache_key = tuple(parameter_values.values())
            if cache_key not in self._result_cache:
                self._result_cache[cache_key] = self._is_controlled(parameter_values)
            return self._result_cache[cache_key]

        lower_bound, upper_bound = _bracket_transition(is_controlled_at)
        return {
            "unit": factor.unit,
            "nominal": nominal_value,
            "held": None if lower_bound is None else interpolate_value(lower_bound),
            "lost": None if upper_bound is None else interpolate_value(upper_bound),
        }

    def _is_controlled(self, parameter_values: dict[str, float]) -> bool:
        config, tick_count = self._config, self._tick_count
        scenario = Scenario(
            Plant(*(parameter_values[name] for name in Plant._fields)),
            Sensor(*(parameter_values[name] for name in Sensor._fields)),
            parameter_values["delay"],
            self._start_position,
        )
        inputs = (
            ExogenousInput(
                self._first_reference if tick < tick_count // 2 else self._second_reference,
                0.0,
                parameter_values["load"] * (tick >= tick_count // 4),
                noise,
            )
            for tick, noise in enumerate(self._noise_samples)
        )
        step_function = self._controller.create_step_function(config)
        trajectory = simulate_episode(self._simulation_parameters, scenario, inputs, step_function)
        metrics = compute_episode_metrics(trajectory, config.loop.period)
        max_steady_error = MAX_STEADY_ERROR_FRACTION * config.limits.travel
        return not metrics.safety_stop and metrics.steady_error <= max_steady_error


def _bracket_transition(predicate: Callable[[float], bool]) -> tuple[float | None, float | None]:
    """Return points of [0, 1] just before and after `predicate` first fails; None where there is none."""
    scan_points = (step_index / _SCAN_STEP_COUNT for step_index in range(_SCAN_STEP_COUNT + 1))
    upper_bound = next((point for point in scan_points if not predicate(point)), None)
    if upper_bound is None:
        return 1.0, None
    if upper_bound == 0.0:
        return None, 0.0
    lower_bound = upper_bound - 1 / _SCAN_STEP_COUNT
    for _ in range(_BISECTION_COUNT):
        midpoint = (lower_bound + upper_bound) / 2
        if predicate(midpoint):
            lower_bound = midpoint
        else:
            upper_bound = midpoint
    return lower_bound, upper_bound
