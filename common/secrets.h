/* Secret files: one secret a line. */

#ifndef HW_SECRETS_H
#define HW_SECRETS_H

#include "common/text.h"

/*
 * Checks a file's contents, and moves *file past a BOM. A file that is
 * UTF-16, binary or empty gets an error such as "it is empty", which the
 * caller prefixes with the file's name.
 */
bool hw_secrets_open(struct hw_str *file, struct hw_error *err);

/* Takes the next line that is not blank out of *file, trimmed. */
bool hw_secrets_next(struct hw_str *file, struct hw_str *secret);

#endif
