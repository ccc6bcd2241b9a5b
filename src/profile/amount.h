// A profile's values as people read them, whatever their unit.
#pragma once

#include "base/units.h"

/** 1.5 MiB for "bytes", 20.0 ms for "nanoseconds" and its kin, 1,000 for anything else. */
struct units_text amount_text(double value, const char *unit);

/** The same with a plus sign before a positive value. */
struct units_text amount_change(double value, const char *unit);

/** 2026-12-25 09:30:00, in UTC. */
struct units_text amount_date(int64_t time_ns);
