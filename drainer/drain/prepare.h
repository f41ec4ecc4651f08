/* What must hold before a drainer takes its first entry. */

#ifndef DRAIN_PREPARE_H
#define DRAIN_PREPARE_H

#include "drainer/drain/drainer.h"

/*
 * Checks that this Redis belongs with this database, migrates the schema and
 * records the rules. Waits out an outage if patient, and else fails with it.
 */
int drainer_prepare(struct drainer *drainer, bool patient, struct error *err);

#endif
