#include "common/slots.h"

#include <stdint.h>

/* CRC-16/XMODEM, as the Cluster specification prescribes. */
static uint16_t crc16(struct hw_str text)
{
    unsigned crc = 0;

    for (size_t i = 0; i < text.len; i++) {
        crc ^= (unsigned) (unsigned char) text.data[i] << 8;
        for (int bit = 0; bit < 8; bit++) {
            crc = (crc << 1) ^ ((crc & 0x8000) != 0 ? 0x1021 : 0);
        }
    }
    return (uint16_t) crc;
}

unsigned hw_slot(struct hw_str key)
{
    struct hw_str rest = key;
    struct hw_str tag;

    /* Only the first braces count, and only with something between them. */
    if (hw_str_split(&rest, '{', &tag) && hw_str_split(&rest, '}', &tag)
        && rest.data != NULL && tag.len > 0) {
        key = tag;
    }
    return crc16(key) % HW_SLOTS;
}
