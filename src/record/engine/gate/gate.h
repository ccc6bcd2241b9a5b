// Plants the gate in a process, steers it, and takes it out again.
//
// At every instant the process is sound, whatever becomes of heapsnap: an entry point either has
// its own bytes or a jump to a complete gate, and a gate without its uprobe turns itself off.
#pragma once

#include "process/pause.h"
#include "record/engine/gate/code.h"

struct gate;

/** Looks for a gate that another heapsnap is using. Fails with ERR_BUSY if there is one. */
MUST_CHECK struct error *gate_check_unused(const struct process *process);

/** Plants a gate that is still off, or takes over one that an earlier run left. It takes over
 *  @entries. @sibling is the gate that was planted before this one, for another allocator, or NULL.
 *  @pauses is borrowed until the removal.
 *  Fails with ERR_UNSAFE, leaving the entry points as they were, if a gate is not safe. */
MUST_CHECK struct error *gate_plant(const struct modules *modules, gate_entries *entries,
                                    const struct gate *sibling, struct pause_limit *pauses,
                                    struct gate **ret);

/** How deep the main stack was in the pause; 0 if no thread was on it. */
uint64_t gate_stack_bytes(const struct gate *gate);

/** The file, and the offset in it, on which to put the uprobe. */
int gate_file(const struct gate *gate, uint64_t *ret_nop_offset);

/** Checks that the uprobe is in place, and seeds the gate's random numbers. */
MUST_CHECK struct error *gate_arm(struct gate *gate, uint64_t seed);

/** Pays for the memory that its table needs with @more_samples, so that this does not count against
 *  the process's limit. It is left to the process if heapsnap is short of memory itself. */
void gate_pay_ahead(struct gate *gate, uint64_t more_samples);

/** Hands over @plan. With @redraw, every thread drops its countdown and its slot;
 *  the first redraw switches the gate on. */
MUST_CHECK struct error *gate_steer(struct gate *gate, const struct sampling_plan *plan,
                                    bool redraw);

/** Children that are forked from now on sample by @heritage, for as long as there is a uprobe at
 *  *@ret_nop_offset. They report their blocks there, with the address 0. */
MUST_CHECK struct error *gate_bequeath(const struct gate *gate, struct gate_heritage heritage,
                                       uint64_t *ret_nop_offset);

MUST_CHECK struct error *gate_write_ranks(struct gate *gate,
                                          const struct sampling_origins *origins);

/** Raises each origin's forgone_kib in @most to the gate's. */
MUST_CHECK struct error *gate_read_forgone(const struct gate *gate, struct sampling_origins *most);

/** Fails with ERR_UNSAFE if the gate has lost its uprobe and turned itself off. */
MUST_CHECK struct error *gate_read_counters(const struct gate *gate, struct gate_counters *ret);

/** How much of its data is in memory; 0 if the process is gone. */
uint64_t gate_resident_bytes(const struct gate *gate);

/** Turns the gate off, restores the entry points, gives its memory back and frees @gate. It does
 * the same in the children that the process has forked meanwhile, and tries for five seconds. If
 * that fails the gate stays in place, off. What else stays is added to @warnings. */
MUST_CHECK struct error *gate_remove(struct gate *gate, string_list *warnings);
