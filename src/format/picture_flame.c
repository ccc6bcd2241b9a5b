// A flame graph, with the outermost frames on top. A box is as wide as the sum of its stacks'
// values without their signs, so that in a diff it shows how much changed, and its colour which
// way.
#include <math.h>
#include <xxhash.h>

#include "format/picture.h"
#include "profile/tally.h"

#define ROW_HEIGHT 18.0
#define MAX_ROWS 256
#define MAX_BOXES 40000
#define LEAST_WIDTH 0.5
#define LEAST_TEXT_WIDTH 24.0

struct flame {
    cairo_t *cairo; // NULL while the boxes are only counted
    const struct report *report;
    double scale, least_width;
    size_t rows, boxes;
    bool is_cut;
};

static void set_fill(const struct flame *flame, const char *name, double net_share)
{
    static const uint32_t warm[] = {0xf6b26b, 0xf9c784, 0xf4a582, 0xfad590,
                                    0xf2b598, 0xf7c06a, 0xefa46b, 0xf8ce9f};
    double strength = fabs(net_share);
    if (!flame->report->is_diff && net_share > 0)
        picture_set_colour(flame->cairo, warm[XXH3_64bits(name, strlen(name)) % ARRAY_SIZE(warm)]);
    else if (net_share > 0)
        cairo_set_source_rgb(flame->cairo, 0.9 + 0.07 * strength, 0.9 - 0.35 * strength,
                             0.9 - 0.37 * strength);
    else
        cairo_set_source_rgb(flame->cairo, 0.9 - 0.4 * strength, 0.9 - 0.2 * strength,
                             0.9 + 0.07 * strength);
}

static void paint_box(struct flame *flame, profile_string function, double x, size_t row,
                      double net, double size)
{
    const char *name = profile_text(flame->report->profile, function);
    double y = (double)row * ROW_HEIGHT, width = size * flame->scale;
    set_fill(flame, name, net / size);
    cairo_rectangle(flame->cairo, x, y, fmax(width - 0.5, LEAST_WIDTH), ROW_HEIGHT - 1);
    cairo_fill(flame->cairo);
    flame->rows = MAX(flame->rows, row + 1);
    if (width < LEAST_TEXT_WIDTH)
        return;

    AUTO(freep) char *label = xasprintf("%s (%s)", name, report_amount(flame->report, net).text);
    cairo_text_extents_t extents;
    cairo_text_extents(flame->cairo, label, &extents);
    picture_set_colour(flame->cairo, PICTURE_INK);
    picture_text(flame->cairo, extents.x_advance <= width - 8 ? label : name, x + 4, y + 12.5,
                 width - 8, 0);
}

// The paths from @path to @end agree in their first @row names.
static void paint_row(struct flame *flame, const struct tally_path *path,
                      const struct tally_path *end, size_t row, double x)
{
    if (path < end && path->depth == row)
        path++;
    flame->is_cut |= path < end && row == MAX_ROWS;
    while (path < end && row < MAX_ROWS) {
        const struct tally_path *first = path;
        double net = 0, size = 0;
        for (; path < end && path->names[row] == first->names[row]; path++) {
            net += (double)path->value;
            size += fabs((double)path->value);
        }
        if (size * flame->scale >= flame->least_width) {
            flame->boxes++;
            if (flame->cairo)
                paint_box(flame, first->names[row], x, row, net, size);
            paint_row(flame, first, path, row + 1, x);
        }
        x += size * flame->scale;
    }
}

double picture_flame(cairo_t *cairo, const struct report *report)
{
    AUTO(tally_paths_free) struct tally_paths paths;
    tally_by_path(report->profile, report->metric, &paths);
    double whole = 0;
    VEC_FOREACH (path, &paths.list)
        whole += fabs((double)path->value);

    struct flame flame = {NULL, report, PICTURE_WIDTH / fmax(whole, 1), LEAST_WIDTH, 0, 0, false};
    for (; paths.list.count; flame.least_width *= 2, flame.boxes = 0) {
        paint_row(&flame, paths.list.items, paths.list.items + paths.list.count, 0, 0);
        if (flame.boxes <= MAX_BOXES)
            break;
    }
    flame.cairo = cairo;
    flame.is_cut = flame.least_width > LEAST_WIDTH;
    if (paths.list.count)
        paint_row(&flame, paths.list.items, paths.list.items + paths.list.count, 0, 0);
    const char *remark = flame.is_cut      ? "Deeper frames are not drawn; the HTML page has them."
                         : !flame.rows     ? "No function is large enough to draw."
                         : report->is_diff ? "Red grew, and blue shrank."
                                           : NULL;
    if (remark) {
        picture_set_colour(cairo, PICTURE_FAINT_INK);
        picture_text(cairo, remark, 0, (double)++flame.rows * ROW_HEIGHT, PICTURE_WIDTH, 0);
    }
    return (double)flame.rows * ROW_HEIGHT;
}
