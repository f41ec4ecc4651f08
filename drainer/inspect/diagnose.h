/* Why things are stuck, judged from a survey with its rates. No I/O. */

#ifndef INSPECT_DIAGNOSE_H
#define INSPECT_DIAGNOSE_H

#include "drainer/inspect/findings.h"

/*
 * Adds the list "findings". Those that merit an alert have an "outage_ms" or
 * a "count".
 */
void diagnose(json_t *survey);

/* A finding if Redis drains into another database. Either may be NULL. */
void diagnose_binding(struct findings *findings, const char *bound,
                      const char *identity);

#endif
