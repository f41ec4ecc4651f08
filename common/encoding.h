/* Bytes written as text. */

#ifndef HW_ENCODING_H
#define HW_ENCODING_H

#include "common/text.h"

enum hw_encoding { HW_HEX, HW_BASE64, HW_BASE64URL, HW_PLAIN };

/* Hex is written in lower case, and base64url without padding. */
void hw_encode(struct hw_text *text, enum hw_encoding encoding,
               struct hw_str bytes);

/*
 * `room` must hold text.len + 3 bytes. Hex may be in either case, and padding
 * may be left out. Absent if the text is anything but an encoding.
 */
struct hw_str hw_decode(char *room, enum hw_encoding encoding,
                        struct hw_str text);

/* The byte that two hex digits stand for, or -1. */
int hw_hex_byte(const char *digits);

#endif
