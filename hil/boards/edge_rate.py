"""Check that a board can count the encoder's edges at the highest speed of a rig."""

import math

from hil.config import Config
from hil.errors import BadInput
from hil.protocol.messages import BoardConstants
from hil.safety.bounds import compute_envelope


def compute_max_speed(config: Config) -> float:
    """Bound the speed that the guard allows: the lightest mass, pushed from one limit until it must brake."""
    envelope = compute_envelope(config)
    min_position, max_position = envelope.position_min, envelope.position_max  # narrower with a stiff spring
    travel = max(max_position - min_position, config.limits.overtravel)
    doubled_spring_energy = envelope.stiffness_max * max(max_position, -min_position) ** 2
    # The change in v^2 per metre, while accelerating and while braking.
    acceleration_slope = (2 * envelope.max_push_force + doubled_spring_energy / travel) / envelope.mass_min
    braking_slope = (2 * envelope.max_push_force + doubled_spring_energy / travel) / envelope.mass_max
    return math.sqrt(travel / (1 / acceleration_slope + 1 / braking_slope))


def check_edge_rate(config: Config, constants: BoardConstants) -> float:
    """Return the rig's highest rate in edges per second, or raise if it exceeds that of the board."""
    max_speed = compute_max_speed(config)
    edge_rate = max_speed * constants.counts_per_metre
    if edge_rate > constants.max_edge_rate:
        envelope = compute_envelope(config)
        raise BadInput(
            f"the board counts at most {constants.max_edge_rate:,.0f} encoder edges per second, and "
            f"a mass of {envelope.mass_min:.3g} to {envelope.mass_max:.3g} kg can reach {max_speed:.2g} m/s: "
            f"rig.counts_per_metre must be at most {math.floor(constants.max_edge_rate / max_speed)}, not "
            f"{constants.counts_per_metre:.0f}. Use a coarser encoder and run `hil flash`, "
            "or lower limits.force"
        )
    return edge_rate
