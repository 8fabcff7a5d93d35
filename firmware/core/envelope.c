#include "envelope.h"

#include "numbers.h"

float hil_compute_min_spring_force(const hil_envelope *envelope, float x)
{
    return x * (hil_is_positive(x) ? envelope->stiffness_min : envelope->stiffness_max);
}

/* In a frame where the limit lies towards larger x. */
static bool can_stop_before_limit(const hil_envelope *envelope, float limit, float reaction_energy, float x,
                                  float speed)
{
    float distance_to_limit = limit - x;
    float energy = (envelope->mass_max * speed + envelope->energy_per_speed) * speed + reaction_energy;
    return hil_is_positive(distance_to_limit) &&
           energy < distance_to_limit
                        * (envelope->energy_per_metre + hil_compute_min_spring_force(envelope, limit + x));
}

static bool can_stop_before_upper_limit(const hil_envelope *envelope, float x, float speed)
{
    return can_stop_before_limit(envelope, envelope->position_max, envelope->upper_reaction_energy, x, speed);
}

static bool can_stop_before_lower_limit(const hil_envelope *envelope, float x, float speed)
{
    return can_stop_before_limit(envelope, -envelope->position_min, envelope->lower_reaction_energy, -x, speed);
}

bool hil_can_stop_ahead(const hil_envelope *envelope, float x, float v)
{
    if (hil_is_positive(v)) {
        return can_stop_before_upper_limit(envelope, x, v);
    }
    return !hil_is_negative(v) || can_stop_before_lower_limit(envelope, x, -v);
}

bool hil_is_inside_envelope(const hil_envelope *envelope, float x, float v)
{
    return can_stop_before_upper_limit(envelope, x, 0.0f) && can_stop_before_lower_limit(envelope, x, 0.0f) &&
           hil_can_stop_ahead(envelope, x, v);
}
