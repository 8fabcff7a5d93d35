/* The stopping-distance predicate, an energy balance. hil/safety/envelope.py implements the same predicate and
 * derives the coefficients. A test checks that the two agree. */
#ifndef HIL_ENVELOPE_H
#define HIL_ENVELOPE_H

#include <stdbool.h>

/* All energies are doubled, which saves a multiplication. */
typedef struct {
    float position_min;          /* m */
    float position_max;          /* m */
    float lower_reaction_energy; /* gained during the reaction time, starting from rest */
    float upper_reaction_energy;
    float energy_per_speed; /* added to the reaction energy per m/s of initial speed */
    float energy_per_metre; /* removed by braking: twice the minimum braking force */
    float mass_max;
    float stiffness_min;
    float stiffness_max;
} hil_envelope;

/* Returns the minimum spring force that opposes motion towards larger x. */
float hil_compute_min_spring_force(const hil_envelope *envelope, float x);

/* Whether the worst-case plant can stop before both limits. */
bool hil_is_inside_envelope(const hil_envelope *envelope, float x, float v);

/* Checks only the limit in the direction of `v`. The other limit was checked while the mass moved towards it. */
bool hil_can_stop_ahead(const hil_envelope *envelope, float x, float v);

#endif
