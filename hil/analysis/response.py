"""Tracking, effort and step-response metrics, accumulated segment by segment in constant memory."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.config import Config
from hil.sim.reward import build_reward_weights, compute_reward
from hil.storage.metrics_format import IntervalMetrics, StepMetrics

FloatArray = NDArray[np.float64]

SETTLING_BAND = 0.02  # of the step size
# Of a step's duration, so that an oscillation which ends inside the band does not count as settled.
_MIN_SETTLED_FRACTION = 0.1
_RISE_LEVELS = (0.1, 0.9)
_STEADY_STATE_SECONDS = 2.0
_SATURATION_FRACTION = 0.999  # of the force limit, which a tanh output only approaches
_TIME_TOLERANCE = 1e-9  # s


class LogSegment(NamedTuple):
    """Consecutive ticks, followed by one more sample: the first of the next segment."""

    t: FloatArray
    r: FloatArray
    x: FloatArray
    v: FloatArray
    commanded_force: FloatArray
    applied_force: FloatArray


class MetricsAccumulator:
    """Tracking and effort over any interval of a run."""

    def __init__(self, config: Config) -> None:
        self._config, self._reward_weights = config, build_reward_weights(config)
        self._sums = np.zeros(11)
        self._max_error = self._peak_force = 0.0
        self._previous_force = math.nan
        self.tick_count = 0
        self.start_time = self.end_time = 0.0

    def add_segment(self, segment: LogSegment) -> None:
        t, r, x, _, forces, _ = segment
        dt, errors = np.diff(t), np.abs(r - x)
        u = np.nan_to_num(forces[:-1])  # a non-finite command is never applied
        work = self._compute_work(segment, u, dt)
        self._sums += (
            np.rint(dt * self._config.loop.rate) @ compute_reward(self._reward_weights, u, x[1:], r[1:]),
            0.5 * dt @ (errors[:-1] + errors[1:]),
            0.5 * dt @ (errors[:-1] ** 2 + errors[1:] ** 2),
            errors[:-1].sum(),
            errors[:-1] @ errors[:-1],
            dt @ u**2,
            dt @ np.abs(u),
            np.nansum(np.abs(np.diff(forces[:-1], prepend=self._previous_force))),
            np.count_nonzero(np.abs(u) >= _SATURATION_FRACTION * self._config.limits.force),
            work.sum(),
            np.abs(work).sum(),
        )
        self._max_error = max(self._max_error, errors.max())
        self._peak_force = max(self._peak_force, np.abs(u).max())
        self.start_time = self.start_time if self.tick_count else t[0]
        self.tick_count += len(u)
        self.end_time, self._previous_force = t[-1], forces[-2]
        self._final_position, self._final_reference = x[-1], r[-1]

    def _compute_work(self, segment: LogSegment, u: FloatArray, dt: FloatArray) -> FloatArray:
        """Return the work of each tick. The previous force acts during the actuation delay."""
        v, displacement = segment.v, np.diff(segment.x)
        # Cubic Hermite interpolation of x at the end of the delay.
        fraction = self._config.loop.actuation_delay / np.where(dt > 0, dt, np.inf)
        position_term = fraction * fraction * (3 - 2 * fraction) * displacement
        velocity_term = fraction * (1 - fraction) * dt * ((1 - fraction) * v[:-1] - fraction * v[1:])
        delay_displacement = position_term + velocity_term
        delay_work = np.nan_to_num(segment.applied_force[:-1]) * delay_displacement
        work: FloatArray = delay_work + u * (displacement - delay_displacement)
        return work

    def compute_interval_metrics(self) -> IntervalMetrics:
        (
            total_reward,
            iae,
            ise,
            error_sum,
            squared_error_sum,
            effort,
            impulse,
            total_variation,
            saturated_tick_count,
            work,
            absolute_work,
        ) = self._sums
        duration = self.end_time - self.start_time
        return {
            "duration": round(duration, 9),
            "return": total_reward,
            "final_position": self._final_position,
            "final_reference": self._final_reference,
            "final_error": abs(self._final_reference - self._final_position),
            "mae": error_sum / self.tick_count,
            "rmse": math.sqrt(squared_error_sum / self.tick_count),
            "iae": iae,
            "ise": ise,
            "max_error": self._max_error,
            "effort": effort,
            "impulse": impulse,
            "peak_force": self._peak_force,
            "rms_force": math.sqrt(effort / duration) if duration else None,
            "total_variation": total_variation,
            "saturated_share": saturated_tick_count / self.tick_count,
            "work": work,
            "absolute_work": absolute_work,
        }


class StepAccumulator(MetricsAccumulator):
    """One step of the reference, from `origin` to `target` (m). A moving reference has no step response."""

    def __init__(self, config: Config, origin: float, target: float, is_moving: bool) -> None:
        super().__init__(config)
        self._origin, self._target, self._is_moving = origin, target, is_moving
        self.step_size = 0.0 if is_moving or math.isclose(origin, target, abs_tol=1e-12) else target - origin
        self._steady_state_window = np.empty((2, 0))  # the most recent times and absolute errors
        self._peak_response, self._peak_time = -math.inf, 0.0
        self._crossing_times = [math.nan] * len(_RISE_LEVELS)
        self._band_entry_time = math.nan

    def add_segment(self, segment: LogSegment) -> None:
        super().add_segment(segment)
        t, r, x = segment[:3]
        window = np.hstack([self._steady_state_window, [t[:-1], np.abs(r - x)[:-1]]])
        window_start = min(self.end_time - _STEADY_STATE_SECONDS - _TIME_TOLERANCE, t[-2])
        self._steady_state_window = window[:, window[0] >= window_start]
        if not self.step_size:
            return
        response = (x - self._origin) / self.step_size
        if response.max() > self._peak_response:
            self._peak_response, self._peak_time = response.max(), t[response.argmax()]
        for index, level in enumerate(_RISE_LEVELS):
            if math.isnan(self._crossing_times[index]) and self._peak_response >= level:
                self._crossing_times[index] = t[np.argmax(response >= level)]
        out_of_band_indices = np.flatnonzero(np.abs(response - 1) >= SETTLING_BAND)
        if len(out_of_band_indices):
            entry_index = out_of_band_indices[-1] + 1
            self._band_entry_time = t[entry_index] if entry_index < len(t) else math.nan
        elif math.isnan(self._band_entry_time):
            self._band_entry_time = t[0]

    def compute_step_metrics(self) -> StepMetrics:
        start_time, end_time = self.start_time, self.end_time
        times, errors = self._steady_state_window
        is_in_second_half = times >= min(0.5 * (start_time + end_time) - _TIME_TOLERANCE, times[-1])
        overshoot = max(self._peak_response - 1, 0.0)
        is_settled = end_time - self._band_entry_time >= _MIN_SETTLED_FRACTION * (end_time - start_time)
        rise_time = self._crossing_times[1] - self._crossing_times[0]
        return {
            "t": start_time,
            "from": self._origin,
            "to": None if self._is_moving else self._target,
            **self.compute_interval_metrics(),
            "steady_error": errors[is_in_second_half].mean(),
            "undershoot": overshoot * abs(self.step_size) if self.step_size else None,
            "overshoot_percent": 100 * overshoot if self.step_size else None,
            "rise_time": round(rise_time, 9) if self.step_size else None,
            "peak_time": round(self._peak_time - start_time, 9) if overshoot else None,
            "settling_time": round(self._band_entry_time - start_time, 9) if is_settled else None,
        }
