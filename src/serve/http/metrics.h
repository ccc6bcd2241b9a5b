// /metrics, in Prometheus's text format.
#pragma once

#include <stdio.h>

#include "serve/target.h"

void metrics_write(FILE *out, const struct target *target, const struct keeper_figures *keeper,
                   const struct pusher_figures *pusher);
