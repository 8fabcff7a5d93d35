from itertools import product
from math import nan

import pytest

from tests.harness.core_build import get_library
from tests.harness.core_driver import SETTINGS, create_c_envelope, decrement_float, increment_float

GUARD_PARAMETERS = SETTINGS.running_envelope._replace(position_min=-1.0)


def evaluate_predicates(x, v, **overrides):
    library, envelope = get_library(), create_c_envelope(GUARD_PARAMETERS._replace(**overrides))
    return library.hil_can_stop_ahead(envelope, x, v), library.hil_is_inside_envelope(envelope, x, v)


# Doubled energy: 2 v^2 + 1.5 |v| + reaction energy. Doubled work: distance to limit * (12 + k (limit + x)),
# with k = 0.5 where the spring assists braking and k = 2 where it opposes braking.
@pytest.mark.parametrize(
    ("x", "v", "field_name", "threshold"),
    [
        (1.0, 3.0, "upper_reaction_energy", 2 * (12 + 0.5 * 4) - 22.5),
        (0.5, -2.0, "lower_reaction_energy", 1.5 * (12 + 0.5 * 0.5) - 11),
        (2.0, -3.0, "lower_reaction_energy", 3 * (12 - 2 * 1) - 22.5),
    ],
)
def test_energy_must_be_less_than_brake_and_spring_work(x, v, field_name, threshold):
    assert evaluate_predicates(x, v, **{field_name: threshold - 1e-5}) == (True, True)
    assert evaluate_predicates(x, v, **{field_name: threshold}) == (False, False)


@pytest.mark.parametrize(
    ("x", "field_name", "threshold"),
    [(2.5, "upper_reaction_energy", 7.375), (-0.5, "lower_reaction_energy", 6.375)],
)
def test_reaction_energy_at_rest_or_receding_applies_only_to_full_envelope_check(x, field_name, threshold):
    for v in (0.0, -0.0, -0.125 * x):
        assert evaluate_predicates(x, v, **{field_name: decrement_float(threshold)}) == (True, True)
        assert evaluate_predicates(x, v, **{field_name: threshold}) == (True, False)


def test_position_at_or_beyond_limit_is_unsafe_even_with_negative_braking():
    for x, energy_per_metre in product((3.0, increment_float(3.0), 4.0), (12.0, -100.0)):
        assert evaluate_predicates(
            x, 0.001, energy_per_metre=energy_per_metre, upper_reaction_energy=0.0
        ) == (False, False)
        assert evaluate_predicates(
            2 - x, -0.001, energy_per_metre=energy_per_metre, lower_reaction_energy=0.0
        ) == (False, False)


def test_nan_state_is_outside_envelope():
    for x, v in ((nan, 0.0), (-nan, 0.0), (1.0, nan), (1.0, -nan)):
        assert not evaluate_predicates(x, v)[1]
