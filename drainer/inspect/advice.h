/* What the doctor makes of what it was told. No I/O. */

#ifndef INSPECT_ADVICE_H
#define INSPECT_ADVICE_H

#include "common/durability.h"
#include "drainer/inspect/findings.h"

/* These three speak of the findings' current subject. */
void advise_on_durability(struct findings *out,
                          const struct hw_durability *facts);
void advise_on_memory(struct findings *out, int64_t max_bytes);

/* The server's clock was read between two readings of ours. */
void advise_on_clock(struct findings *out, int64_t before_ms, int64_t theirs_ms,
                     int64_t after_ms);

/* Takes checkup.sql's answer. Returns whether the schema can be read. */
bool advise_on_postgres(struct findings *out, const json_t *facts);

void advise_on_settings(struct findings *out, const struct config *config);

#endif
