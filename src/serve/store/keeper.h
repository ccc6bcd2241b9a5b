// The worker that owns the series. It stores each WIRE_PROFILE, and has each WIRE_GET_PAGE answered
// by a worker of its own, one at a time.
#pragma once

#include "serve/config.h"
#include "serve/worker.h"

MUST_CHECK struct error *keeper_start(struct worker *worker, const struct serve_config *config);
