#include "frame.h"

#define CRC_INITIAL_VALUE 0xFFFFFFFFUL
#define CRC_RESIDUE 0xDEBB20E3UL /* the CRC register after a payload followed by its own CRC */

#ifdef __FLASH
#define IN_FLASH __flash /* otherwise an AVR copies the constant into its small RAM */
#else
#define IN_FLASH
#endif

/* A CRC is linear, so each table entry is the XOR of the entries for its set bits. */
#define CRC_TERM(byte, bit, entry) ((byte) >> bit & 1 ? entry : 0)
#define CRC_ENTRY(byte) \
    (CRC_TERM(byte, 0, 0x77073096UL) ^ CRC_TERM(byte, 1, 0xEE0E612CUL) ^ CRC_TERM(byte, 2, 0x076DC419UL) ^ \
     CRC_TERM(byte, 3, 0x0EDB8832UL) ^ CRC_TERM(byte, 4, 0x1DB71064UL) ^ CRC_TERM(byte, 5, 0x3B6E20C8UL) ^ \
     CRC_TERM(byte, 6, 0x76DC4190UL) ^ CRC_TERM(byte, 7, 0xEDB88320UL))
#define ENTRIES_4(index) CRC_ENTRY(index), CRC_ENTRY(index + 1), CRC_ENTRY(index + 2), CRC_ENTRY(index + 3)
#define ENTRIES_16(index) ENTRIES_4(index), ENTRIES_4(index + 4), ENTRIES_4(index + 8), ENTRIES_4(index + 12)
#define ENTRIES_64(index) ENTRIES_16(index), ENTRIES_16(index + 16), ENTRIES_16(index + 32), ENTRIES_16(index + 48)

static const IN_FLASH uint32_t CRC_TABLE[] = {ENTRIES_64(0), ENTRIES_64(64), ENTRIES_64(128), ENTRIES_64(192)};

static inline uint32_t update_crc(uint32_t crc, uint8_t byte)
{
    return crc >> 8 ^ CRC_TABLE[(uint8_t)crc ^ byte];
}

/* The CRC is updated per byte, so that no single call is slow on a small processor. */
static void append_byte(hil_reader *reader, uint8_t byte)
{
    if (reader->length == sizeof reader->payload) {
        reader->has_overflowed = true;
        return;
    }
    reader->payload[reader->length++] = byte;
    reader->crc = update_crc(reader->crc, byte);
}

static uint8_t end_frame(hil_reader *reader)
{
    if (!reader->is_in_frame) {
        return 0;
    }
    reader->is_in_frame = false;
    if (reader->has_overflowed || reader->remaining_block_bytes != 0 || reader->length <= HIL_CRC_BYTES ||
        reader->crc != CRC_RESIDUE) {
        reader->rejected_frame_count++;
        return 0;
    }
    return (uint8_t)(reader->length - HIL_CRC_BYTES);
}

uint8_t hil_read_byte(hil_reader *reader, uint8_t byte)
{
    if (byte == 0) {
        return end_frame(reader);
    }
    if (!reader->is_in_frame) {
        reader->is_in_frame = true;
        reader->has_overflowed = false;
        reader->length = 0;
        reader->crc = CRC_INITIAL_VALUE;
        reader->remaining_block_bytes = byte;
    } else if (reader->remaining_block_bytes == 0) {
        append_byte(reader, 0); /* payloads are shorter than a full COBS block, which has no implicit zero */
        reader->remaining_block_bytes = byte;
    } else {
        append_byte(reader, byte);
    }
    reader->remaining_block_bytes--;
    return 0;
}

uint8_t hil_write_frame(uint8_t *frame, const uint8_t *payload, uint8_t length)
{
    uint8_t *cursor = frame + 2;
    uint32_t crc = CRC_INITIAL_VALUE;
    for (uint8_t remaining_bytes = length; remaining_bytes > 0; remaining_bytes--) {
        crc = update_crc(crc, *cursor++ = *payload++);
    }
    for (uint8_t i = 0; i < HIL_CRC_BYTES; i++, crc >>= 8) {
        *cursor++ = (uint8_t)~crc;
    }
    /* COBS: prepend a zero, then replace each zero by the distance to the next one. */
    frame[0] = frame[1] = *cursor = 0;
    for (uint8_t index = (uint8_t)(length + HIL_CRC_BYTES + 1), next_zero_index = (uint8_t)(index + 1); index > 0;
         index--) {
        if (*--cursor == 0) {
            *cursor = (uint8_t)(next_zero_index - index);
            next_zero_index = index;
        }
    }
    return (uint8_t)(length + HIL_FRAME_OVERHEAD);
}
