/* Detects a violation of the envelope, and selects the force that brakes the mass. */
#ifndef HIL_GUARD_H
#define HIL_GUARD_H

#include "encoder.h"

/* Zero-initialize with the drive disabled. A sign is 1 for the upper limit and -1 for the lower. */
typedef struct {
    const hil_envelope *envelope; /* applies in this phase */
    bool is_armed;                /* the mass has been inside the travel since the drive was enabled */
    int8_t violation_sign;        /* of the limit that the mass cannot stop before, or 0 */
    int8_t trip_sign;             /* of the latest trip in this brake phase, or 0 */
    bool has_rebounded;           /* the latest two trips were at opposite limits */
    uint16_t braking_ticks;       /* since the latest trip */
    float brake_force;            /* magnitude */
} hil_guard;

/* Update violation_sign. Returns whether the guard trips: a violation has begun, or has changed its sign. */
bool hil_guard_detect_trip(hil_guard *guard, const hil_encoder *encoder);

/* Select the force for a trip. Returns whether it is a rebound: the previous trip was at the other limit. */
bool hil_guard_record_trip(hil_guard *guard, float force_limit);

/* Returns the force to apply while violation_sign is nonzero. */
float hil_guard_get_force(const hil_guard *guard);

#endif
