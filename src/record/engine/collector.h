// The kernel's side of a recording: the BPF programs, their maps and the ring of events.
#pragma once

#include "bpf/protocol.h"
#include "process/process.h"
#include "record/engine/calibrate.h"

struct collector_options {
    uint64_t ring_bytes; // a power of two
    uint32_t max_live;   // samples
    uint32_t max_calls;  // under way at once, with probes
    uint64_t stack_bytes;
    unsigned programs; // a bit for each to load in place of the allocator's two; 0 for those
};

enum collector_program {
    PROGRAM_GATE,
    PROGRAM_CALL,
    PROGRAM_LOADER,
    PROGRAM_CALIBRATION,
    PROGRAM_TICK, // these are not for uprobes
    PROGRAM_FAULT,
    PROGRAM_CALL_START,
    PROGRAM_CALL_END,
    PROGRAM_COUNT
};

/** @bytes is what the event took in the ring. */
typedef void collector_handler(void *context, const struct event *event, size_t bytes);

struct collector;

/** What the kernel takes for a collector. */
uint64_t collector_kernel_bytes(const struct collector_options *options);

/** Loads the programs, attached to nothing yet. Fails with the remedy if BPF cannot be used. */
MUST_CHECK struct error *collector_open(const struct process *process,
                                        const struct collector_options *options,
                                        collector_handler *handler, void *context,
                                        struct collector **ret);
void collector_close(struct collector *collector);
DEFINE_CLEANUP(struct collector *, collector_close)

/** The programs' variables, shared with them. Nothing is delivered until `enabled` is set. */
volatile struct collector_state *collector_state(struct collector *collector);

/** Lets the call program find the top of a thread's stack, if the kernel describes itself. */
void collector_find_thread_pointer(struct collector *collector);

MUST_CHECK struct error *collector_attach(struct collector *collector,
                                          enum collector_program program, int file_fd,
                                          const struct uprobe *probes, size_t count);

int collector_program_fd(const struct collector *collector, enum collector_program program);

/** Takes all probes off the process. */
void collector_detach(struct collector *collector);

/** Gives the kernel's memory back. Only the state and the trap costs can be had afterwards. */
void collector_release(struct collector *collector);

/** Readable when the ring wants attention. It may hold events before that. */
int collector_fd(const struct collector *collector);

/** Hands events to the handler until there are none, or until @deadline_ns. Tells which. */
bool collector_drain(struct collector *collector, uint64_t deadline_ns);

struct collector_counters collector_counters(const struct collector *collector);
const struct trap_costs *collector_trap_costs(const struct collector *collector);

/** Whether the block at @address is a sample that has not been freed, whatever the ring dropped. */
bool collector_is_live(const struct collector *collector, uint64_t address);

/** Stops following the block at @address if it ranks below @floor_rank. A newer one may not. */
void collector_forget(struct collector *collector, uint64_t address, uint32_t floor_rank);
