// Measures what a uprobe costs on this machine, by probing heapsnap's own code.
#pragma once

#include "record/engine/uprobe.h"

struct trap_costs {
    double emulated_ns; // on an instruction that the kernel emulates
    double stepped_ns;  // on one that it single-steps
    double return_ns;   // more, for a return probe
};

/** @program_fd asks for a return probe where its cookie is 1. The probes are left in @links,
 *  because closing them takes much longer than the measurement. */
MUST_CHECK struct error *calibrate_traps(int program_fd, bool session, uprobe_links *links,
                                         struct trap_costs *ret);
