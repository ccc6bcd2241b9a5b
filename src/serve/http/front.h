// The worker that speaks HTTP. It has no privileges and no handle to the target, and gets all that
// it serves by asking the supervisor.
#pragma once

#include "serve/config.h"
#include "serve/worker.h"

MUST_CHECK struct error *front_start(struct worker *worker, const struct serve_config *config,
                                     int listen_fd);
