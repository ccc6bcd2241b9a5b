// What the pictures that cairo draws have in common. Sizes are in points.
#pragma once

#include <cairo.h>

#include "format/report.h"

#define PICTURE_WIDTH 1200.0 // of the drawing, inside the margins
#define PICTURE_INK 0x1c2330
#define PICTURE_FAINT_INK 0x667085

/** Draws from the origin down, and returns the height that it took. */
typedef double picture_painter(cairo_t *cairo, const struct report *report);

picture_painter picture_flame, picture_trend;

void picture_set_colour(cairo_t *cairo, uint32_t rgb);

/** Shows as much of @text as fits in @width, with its baseline at @y. @align is 0 to start at @x,
 *  0.5 to centre on it and 1 to end at it. */
void picture_text(cairo_t *cairo, const char *text, double x, double y, double width, double align);
