"""The firmware accepts the settings that the host derives."""

from hypothesis import given, reject
from hypothesis import strategies as st

from hil.config import load_config
from hil.errors import BadInput
from hil.safety.firmware_settings import compute_board_constants, compute_firmware_settings
from tests.harness.core_build import get_library
from tests.harness.core_driver import create_c_constants, create_struct

DEFAULT_CONFIG = load_config("default")


def generate_powers_of_ten(min_exponent, max_exponent):
    return st.floats(min_exponent, max_exponent).map(lambda exponent: 10**exponent)


@given(
    st.fixed_dictionaries(
        {
            "plant.mass": generate_powers_of_ten(-3, 3),
            "plant.stiffness": st.just(0.0) | generate_powers_of_ten(-2, 3),
            "plant.damping": st.just(0.0) | generate_powers_of_ten(-2, 1),
            "limits.force": generate_powers_of_ten(0.1, 4),
            "limits.position_min": st.floats(-2, 0.5),
            "limits.position_max": st.floats(0.6, 10),
            "sensor.resolution": st.just(0.0) | generate_powers_of_ten(-6, -2),
            "ranges.lag": st.tuples(st.just(0.0), st.floats(0, 1)),
            "loop.rate": st.sampled_from([0.5, 10, 200]),
            "loop.actuation_delay": st.just(0.004),
        }
    )
)
def test_core_accepts_settings_of_any_valid_config(overrides):
    try:
        config = load_config(DEFAULT_CONFIG, overrides)
    except BadInput:
        reject()
    constants = compute_board_constants(config)
    settings = create_struct("hil_settings", compute_firmware_settings(config, constants).to_bytes())
    assert get_library().hil_validate_settings(settings, create_c_constants(constants))
