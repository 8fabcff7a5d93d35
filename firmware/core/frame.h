/* Frames: a payload and its CRC-32, COBS-encoded, with a zero byte at each end. */
#ifndef HIL_FRAME_H
#define HIL_FRAME_H

#include <stdbool.h>
#include <stdint.h>

#define HIL_MAX_PAYLOAD 248
#define HIL_CRC_BYTES 4
#define HIL_FRAME_OVERHEAD (HIL_CRC_BYTES + 3)

/* Zero-initialize before use. */
typedef struct {
    uint8_t payload[HIL_MAX_PAYLOAD + HIL_CRC_BYTES];
    uint8_t length;
    uint8_t remaining_block_bytes;
    bool is_in_frame;
    bool has_overflowed;
    uint32_t crc;
    uint8_t rejected_frame_count; /* modulo 256 */
} hil_reader;

/* Returns the payload length if `byte` ends a valid frame, else 0. The payload is valid until the next call. */
uint8_t hil_read_byte(hil_reader *reader, uint8_t byte);

/* Returns the frame length, length + HIL_FRAME_OVERHEAD. `frame` must hold that many bytes. */
uint8_t hil_write_frame(uint8_t *frame, const uint8_t *payload, uint8_t length);

#endif
