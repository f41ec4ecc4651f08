#include "common/secrets.h"

bool hw_secrets_open(struct hw_str *file, struct hw_error *err)
{
    struct hw_str rest = *file;
    struct hw_str secret;

    if (hw_str_skip(&rest, "\xFF\xFE") || hw_str_skip(&rest, "\xFE\xFF")) {
        return hw_fail(err, "it is UTF-16: save it as UTF-8");
    }
    if (rest.len > 0 && memchr(rest.data, '\0', rest.len) != NULL) {
        return hw_fail(err, "it is UTF-16 or binary: save it as UTF-8 text");
    }
    if (!hw_utf8_valid(rest)) {
        return hw_fail(err, "it is not UTF-8: save it as UTF-8 text");
    }
    hw_str_skip(file, HW_BOM);
    rest = *file;
    if (!hw_secrets_next(&rest, &secret)) {
        return hw_fail(err, "it is empty: put the secret in it, on one line");
    }
    return true;
}

bool hw_secrets_next(struct hw_str *file, struct hw_str *secret)
{
    while (file->len > 0) {
        size_t len = 0;

        while (len < file->len && file->data[len] != '\n'
               && file->data[len] != '\r') {
            len++;
        }
        *secret = hw_str_trim(hw_str(file->data, len));
        len += len < file->len;
        *file = hw_str(file->data + len, file->len - len);
        if (secret->len > 0) {
            return true;
        }
    }
    return false;
}
