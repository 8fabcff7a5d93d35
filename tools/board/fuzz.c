/* Feeds stdin to the firmware's parser and writes each accepted payload to stdout, re-encoded by the firmware.
 * A complete device receives the same bytes, so that the sanitizers also cover the command handlers. */
#include <stdio.h>
#include <stdlib.h>

#include "../../firmware/core/device.h"

int main(void)
{
    static hil_reader reader;
    static hil_device device;
    hil_board_constants constants;
    if (fread(&constants, sizeof constants, 1, stdin) != 1) {
        return EXIT_FAILURE;
    }
    hil_init(&device, &constants, HIL_NO_FAULT);
    for (int byte; (byte = getchar_unlocked()) != EOF;) {
        uint8_t length = hil_read_byte(&reader, (uint8_t)byte);
        hil_receive(&device, (uint8_t)byte);
        if (length != 0) {
            uint8_t frame[HIL_MAX_PAYLOAD + HIL_FRAME_OVERHEAD], reply[HIL_MAX_REPLY];
            fwrite(frame, 1, hil_write_frame(frame, reader.payload, length), stdout);
            hil_tick(&device, 0, 0);
            hil_transmit(&device, reply);
        }
    }
    return EXIT_SUCCESS;
}
