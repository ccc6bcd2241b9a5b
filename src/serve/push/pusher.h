// The worker that pushes each WIRE_PROFILE to a service. It has no privileges.
#pragma once

#include "serve/config.h"
#include "serve/worker.h"

/** Fails for settings with which no push could work. Contacts nothing. */
MUST_CHECK struct error *pusher_check(const struct serve_config *config);

MUST_CHECK struct error *pusher_start(struct worker *worker, const struct serve_config *config);
