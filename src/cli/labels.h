// The options --service and --label.
#pragma once

#include "cli/command.h"
#include "profile/labels.h"

/** Each takes a `struct labels`. */
command_setter labels_option_service, labels_option_label;

/** Two rows of an option table. @offset is that of the `struct labels` in the settings. */
// clang-format off
#define LABELS_OPTIONS(offset) \
    {"service", 0, "NAME", "the service's name, for every profile", labels_option_service, \
     offset}, \
    {"label", 0, "KEY=VALUE", "such as version=1.2, for every profile; may be repeated", \
     labels_option_label, offset}
// clang-format on
