#include "common/encoding.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

static void encode_hex(struct hw_text *text, struct hw_str bytes)
{
    static const char digits[] = "0123456789abcdef";
    char *out = hw_text_reserve(text, bytes.len * 2);

    for (size_t i = 0; out != NULL && i < bytes.len; i++) {
        *out++ = digits[(unsigned char) bytes.data[i] >> 4];
        *out++ = digits[bytes.data[i] & 15];
        text->len += 2;
    }
}

static void translate(char *text, size_t len, const char *from, const char *to)
{
    for (size_t i = 0; i < len; i++) {
        if (text[i] == from[0] || text[i] == from[1]) {
            text[i] = to[text[i] == from[1]];
        }
    }
}

static void encode_base64(struct hw_text *text, struct hw_str bytes, bool url)
{
    char *out = hw_text_reserve(text, (bytes.len + 2) / 3 * 4 + 1);
    size_t len;

    if (out == NULL) {
        return;
    }
    len = (size_t) EVP_EncodeBlock((unsigned char *) out,
                                   (const unsigned char *) bytes.data,
                                   (int) bytes.len);
    if (url) {
        len = (bytes.len * 4 + 2) / 3;
        translate(out, len, "+/", "-_");
    }
    text->len += len;
}

void hw_encode(struct hw_text *text, enum hw_encoding encoding,
               struct hw_str bytes)
{
    if (encoding == HW_PLAIN) {
        hw_text_add(text, bytes);
    } else if (encoding == HW_HEX) {
        encode_hex(text, bytes);
    } else {
        encode_base64(text, bytes, encoding == HW_BASE64URL);
    }
}

int hw_hex_byte(const char *digits)
{
    int high = OPENSSL_hexchar2int((unsigned char) digits[0]);
    int low = OPENSSL_hexchar2int((unsigned char) digits[1]);

    return high < 0 || low < 0 ? -1 : high << 4 | low;
}

static struct hw_str decode_hex(char *room, struct hw_str text)
{
    for (size_t i = 0; i < text.len; i += 2) {
        int byte = i + 1 < text.len ? hw_hex_byte(text.data + i) : -1;

        if (byte < 0) {
            return hw_str(NULL, 0);
        }
        room[i / 2] = (char) byte;
    }
    return hw_str(room, text.len / 2);
}

static struct hw_str decode_base64(char *room, struct hw_str text, bool url)
{
    size_t len = 0;

    for (int i = 0; i < 2 && text.len > 0 && text.data[text.len - 1] == '=';
         i++) {
        text.len--;
    }
    /* OpenSSL takes only whole groups, and '=' anywhere as if it were 'A'. */
    for (size_t i = 0; i < text.len; i += 4) {
        size_t count = text.len - i < 4 ? text.len - i : 4;
        unsigned char *out = (unsigned char *) room + len;
        char group[] = "AAAA";

        memcpy(group, text.data + i, count);
        if (url) {
            translate(group, count, "-_", "+/");
        }
        if (count == 1 || strchr(group, '=') != NULL
            || EVP_DecodeBlock(out, (unsigned char *) group, 4) != 3
            || (count < 4 && out[count - 1] != 0)) {
            return hw_str(NULL, 0);
        }
        len += count - 1;
    }
    return hw_str(room, len);
}

struct hw_str hw_decode(char *room, enum hw_encoding encoding,
                        struct hw_str text)
{
    if (encoding == HW_PLAIN) {
        return text;
    }
    if (encoding == HW_HEX) {
        return decode_hex(room, text);
    }
    return decode_base64(room, text, encoding == HW_BASE64URL);
}
