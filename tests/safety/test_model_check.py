"""The lift measures the plant, and a plant or a load outside `ranges` stays inside the travel."""

import pytest
from pytest import approx

from hil.errors import SafetyStop
from tests.harness.board import BoardHarness
from tests.harness.mismatch import run_mismatch_trial


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"plant.coulomb": 2.0, "plant.dead_zone": 0.3, "plant.lag": 0.02},
        {"loop.rate": 100, "loop.actuation_delay": 0.005},
        {"mock.faults": "lost:size=400"},
    ],
    ids=str,
)
def test_lift_measures_mass_and_stiffness(overrides):
    harness = BoardHarness("core", {"mock.mass_factor": 1.25, "mock.stiffness_factor": 0.8, **overrides})
    harness.lift_mass(2.0)
    measurement = harness.session.plant_measurement
    assert (measurement.mass, measurement.stiffness) == approx((1.25, 0.8), rel=0.05)


def test_lift_measures_plant_even_if_start_is_rest_position():
    harness = BoardHarness("core", {"mock.mass_factor": 3}, "desk")
    with pytest.raises(SafetyStop, match=r"mass of (2\.[89]|3\.0)"):
        harness.lift_mass(0.0)


def test_survey_does_not_pass_distant_start():
    harness = BoardHarness("core")
    harness.lift_mass(0.5)
    assert harness.mock.motion.max_position < 0.51


@pytest.mark.parametrize("seed", range(18))
def test_mass_stays_inside_travel_with_wrong_plant_or_push(seed):
    assert run_mismatch_trial(seed).violation is None
