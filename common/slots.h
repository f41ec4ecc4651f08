/* Redis Cluster's hash slots. */

#ifndef HW_SLOTS_H
#define HW_SLOTS_H

#include "common/str.h"

enum { HW_SLOTS = 16384 };

/* The slot of a key, or of its {tag}. A queue's keys share its name's slot. */
unsigned hw_slot(struct hw_str key);

#endif
