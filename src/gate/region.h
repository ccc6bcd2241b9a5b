// The gate's two mappings in a process: its code, from a memfd, and its data right behind.
// They are never unmapped, because a thread may be inside them at any later time.
#pragma once

#include "gate/code.h"
#include "process/pause.h"

/** Whether @mapping is the code of a gate, and has the gate's data behind it. */
bool region_is_gate(const struct maps *maps, const struct mapping *mapping,
                    struct gate_region *ret);

/** Whether heapsnap could open a gate, as it can the file that is mapped at @addr. */
MUST_CHECK struct error *region_check_access(const struct process *process, const struct maps *maps,
                                             uint64_t addr);

/** Opens the memfd of the gate at @addr and locks it until *@ret_fd is closed.
 *  Fails with ERR_BUSY if another heapsnap has the lock. */
MUST_CHECK struct error *region_lock(const struct process *process, uint64_t addr, int *ret_fd);

/** Whether the memfd holds @code, or can be given it because nothing has ever run there. */
bool region_can_hold(int fd, const union gate_code *code);
MUST_CHECK struct error *region_fill(int fd, const union gate_code *code);

/** Has the process make both mappings, empty. @stub_addr is as for inject_run(). */
MUST_CHECK struct error *region_map(struct pause *pause, uint64_t stub_addr,
                                    struct gate_region region);

/** Has the process give the gate's data back to the kernel, after which it reads as zeros. */
MUST_CHECK struct error *region_wipe(struct pause *pause, uint64_t stub_addr,
                                     struct gate_region region);
