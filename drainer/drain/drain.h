/* Runs a drainer's threads until a signal, or until nothing is left to do. */

#ifndef DRAIN_DRAIN_H
#define DRAIN_DRAIN_H

#include "drainer/config/config.h"

int drain(const struct config_sources *sources, bool until_empty,
          struct error *err);

#endif
