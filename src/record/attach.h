// The steps that make a process ready to be recorded.
#pragma once

#include "record/recorder.h"

/** Finds the allocator, loads the BPF programs and starts an engine, all into @recorder, which
 *  has its process, options, modules and intake. The collector is left switched off. */
MUST_CHECK struct error *attach_all(struct recorder *recorder,
                                    const struct collector_options *collector_options);
