// The gate's mappings in a process: its code, from a memfd, and its data right behind.
// The code is never unmapped, because a signal handler may return into it at any later time.
#pragma once

#include "process/headroom.h"
#include "process/inject.h"
#include "record/engine/gate/code.h"

struct gate_region {
    uint64_t addr;
    enum gate_size size;
    bool has_data;
};

bool region_is_gate(const struct mapping *mapping);

/** Whether the data of a gate at @addr is mapped, and in which size. Only @details can tell. */
struct gate_region region_at(const struct maps *details, uint64_t addr);

/** The larger size that takes only a small part of what each of the process's limits leaves it.
 *  Fails with ERR_UNSAFE, and names the limit, if neither does. */
MUST_CHECK struct error *region_choose_size(const struct process *process,
                                            const struct headroom *room, enum gate_size *ret);

/** Whether heapsnap could open a gate, as it can the file that is mapped at @addr. */
MUST_CHECK struct error *region_check_access(const struct process *process, const struct maps *maps,
                                             uint64_t addr);

/** Opens the memfd of the gate at @addr and locks it until *@ret_fd is closed.
 *  Fails with ERR_BUSY if another heapsnap has the lock. */
MUST_CHECK struct error *region_lock(const struct process *process, uint64_t addr, int *ret_fd);

/** Whether the memfd holds @code, or can be given it because nothing has ever run there. */
bool region_can_hold(int fd, const union gate_code *code);

/** Puts @code into the memfd if that is blank, and over what was retired in the process. */
MUST_CHECK struct error *region_fill(const struct process *process, uint64_t addr, int fd,
                                     const union gate_code *code);

/** Has the process map the data, empty, and the code too if @is_new. */
MUST_CHECK struct error *region_map(struct pause *pause, const inject_slots *slots,
                                    struct gate_region region, bool is_new);

/** Has the process give the pages of the data back, after which it reads as zeros. One that has
 *  never been attached to gets a shared part of its own. */
MUST_CHECK struct error *region_wipe(struct pause *pause, const inject_slots *slots,
                                     struct gate_region region);

/** The file behind the data's shared part, or -1. It must be called in the pause that has mapped or
 *  wiped that, which shows that the process may write to the file. */
int region_open_shared(const struct process *process, struct gate_region region);

/** Whether some thread may be in the part of the gate that cannot do without its data. */
bool region_is_in_use(const struct process *process, struct gate_region region);

/** Retires @code, which must not be in use, and has the process unmap the data. */
MUST_CHECK struct error *region_unmap_data(struct pause *pause, const inject_slots *slots,
                                           struct gate_region region, const union gate_code *code);
