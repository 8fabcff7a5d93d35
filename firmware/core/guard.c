#include "guard.h"

#include "numbers.h"

#define REBOUND_FORCE_FACTOR 0.8f /* for each rebound after the first */

bool hil_guard_detect_trip(hil_guard *guard, const hil_encoder *encoder)
{
    int8_t previous_sign = guard->violation_sign;
    if (hil_can_stop_ahead(guard->envelope, encoder->x, encoder->v)) {
        guard->violation_sign = 0;
        return false;
    }
    guard->violation_sign = hil_is_positive(encoder->v) ? 1 : -1;
    return guard->violation_sign != previous_sign;
}

bool hil_guard_record_trip(hil_guard *guard, float force_limit)
{
    bool is_rebound = guard->violation_sign == -guard->trip_sign;
    if (!is_rebound) {
        guard->brake_force = force_limit;
    } else if (guard->has_rebounded) {
        /* Full braking that ends late throws a light mass towards the other limit, which can repeat indefinitely. */
        guard->brake_force *= REBOUND_FORCE_FACTOR;
    }
    guard->braking_ticks = 0;
    guard->has_rebounded = is_rebound;
    guard->trip_sign = guard->violation_sign;
    return is_rebound;
}

float hil_guard_get_force(const hil_guard *guard)
{
    return guard->violation_sign == 1 ? -guard->brake_force : guard->brake_force;
}
