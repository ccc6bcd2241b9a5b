// The answer of `heapsnap why`.
#pragma once

#include <stdio.h>

#include "explain/findings.h"

void why_print_text(FILE *out, const struct findings *findings);
void why_print_json(FILE *out, const struct findings *findings);
void why_print_markdown(FILE *out, const struct findings *findings);
