/* The ids that this process has read lately. It may forget, or be wrong. */

#ifndef STORE_RECENT_H
#define STORE_RECENT_H

#include "common/str.h"

/* Remembers the id, and says whether it was known. Any thread may call it. */
bool recent_note(const char *queue, struct hw_str id);

#endif
