// The steps that make a process ready to be recorded.
#pragma once

#include "record/recorder.h"

/** Finds the allocator, loads the BPF programs and starts an engine, all into @recorder, which
 *  has its process, options, modules and intake. The collector is left switched off. A Go
 *  program's heap is read for the first time. */
MUST_CHECK struct error *attach_all(struct recorder *recorder,
                                    const struct collector_options *collector_options);
