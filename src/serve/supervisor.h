// `heapsnap serve`: one process that starts the others and passes messages between them. It waits
// for none of them, so a slow client, disk or service holds up nothing else.
//
//     agents (root) --- supervisor (root) --- front (nobody): HTTP
//                            |   \----------- pusher (nobody)
//                       keeper (root): the series --- a page (nobody)
#pragma once

#include "serve/config.h"

struct supervisor_signals {
    int end_fd, request_fd; // signalfds: to end, and for a profile at once
};

/** Runs until it is told to end, the time is up, or a process that was named by its id exits.
 *  *@ret_too_costly tells whether a failure is that of --max-overhead. */
MUST_CHECK struct error *supervisor_run(struct serve_config *config,
                                        struct supervisor_signals signals, bool *ret_too_costly);
