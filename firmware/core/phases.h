/* What the state machine's source files share. Each hil_step_ function runs one tick, and returns its force. */
#ifndef HIL_PHASES_H
#define HIL_PHASES_H

#include "machine.h"

/* machine.c */

/* On an 8-bit board, status frame, guard and servo do not fit into one tick. */
bool hil_is_status_tick(const hil_machine *machine);

/* Enter `phase` with a move that lasts `duration` seconds. */
void hil_start_move(hil_machine *machine, hil_phase phase, float origin, float target, float duration);

/* stopping.c */

void hil_disable_drive(hil_machine *machine, hil_fault fault);
void hil_handle_encoder_fault(hil_machine *machine, hil_fault fault);
void hil_stop_with_fault(hil_machine *machine, hil_fault fault);
void hil_handle_guard_trip(hil_machine *machine);

float hil_step_brake_phase(hil_machine *machine);
float hil_step_return_phase(hil_machine *machine);
float hil_step_lower_phase(hil_machine *machine);
float hil_step_release_phase(hil_machine *machine);

/* starting.c */

float hil_step_probe_phase(hil_machine *machine);
float hil_step_seek_phase(hil_machine *machine);
float hil_step_lift_phase(hil_machine *machine);

#endif
