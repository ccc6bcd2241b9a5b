// A series as stacked areas, the charted stacks at the bottom, with RSS as a line over them.
#include <math.h>

#include "format/picture.h"
#include "profile/amount.h"

#define LEFT 76.0
#define PLOT_WIDTH (PICTURE_WIDTH - LEFT)
#define PLOT_HEIGHT 360.0
#define LEGEND_ROW 20.0
#define REST_COLOUR 0xc9ced8
#define GRID_COLOUR 0xe4e7ec
#define TIME_TICKS 4

static const uint32_t colours[SERIES_MAX_CHARTED] = {0xe5533d, 0xf0a030, 0x3f8fd8, 0x3fae8a,
                                                     0x9a6fd6, 0xd86fa8, 0x8fae3f, 0x4fb8c8};

struct chart {
    cairo_t *cairo;
    const struct report *report;
    const struct series *series;
    double top; // the value at the upper edge
    bool shows_rss;
};

static double x_of(const struct chart *chart, const struct series_point *point)
{
    double span = fmax((double)series_span_ns(chart->series), 1);
    return LEFT +
           (double)(point->time_ns - chart->series->points.items[0].time_ns) / span * PLOT_WIDTH;
}

static double y_of(const struct chart *chart, double value)
{
    return PLOT_HEIGHT * (1 - fmin(fmax(value / chart->top, 0), 1));
}

// A round step, of which three to six reach @peak.
static double step_for(double peak, bool in_bytes)
{
    double least = fmax(peak / 6, 1);
    if (in_bytes)
        return exp2(ceil(log2(least)));
    double power = pow(10, floor(log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

static void paint_axes(struct chart *chart)
{
    const char *unit = report_unit(chart->report);
    double peak = 1;
    VEC_FOREACH (point, &chart->series->points)
        peak = fmax(peak, (double)MAX(point->total, chart->shows_rss ? point->rss_bytes : 0));
    double step = step_for(peak, strcmp(unit, "bytes") == 0);
    int steps = (int)ceil(peak / step);
    chart->top = steps * step;

    for (int i = 0; i <= steps; i++) {
        double y = y_of(chart, i * step);
        picture_set_colour(chart->cairo, GRID_COLOUR);
        cairo_rectangle(chart->cairo, LEFT, y, PLOT_WIDTH, 1);
        cairo_fill(chart->cairo);
        picture_set_colour(chart->cairo, PICTURE_FAINT_INK);
        picture_text(chart->cairo, amount_text(i * step, unit).text, LEFT - 8, y + 4, LEFT + 12, 1);
    }
    for (int i = 0; i <= TIME_TICKS; i++) {
        double share = (double)i / TIME_TICKS;
        int64_t time_ns =
            chart->series->points.items[0].time_ns + series_span_ns(chart->series) / TIME_TICKS * i;
        AUTO(freep) char *label = xasprintf("%s%s", amount_date(time_ns).text, i ? "" : " UTC");
        picture_text(chart->cairo, label, LEFT + share * PLOT_WIDTH, PLOT_HEIGHT + 18, PLOT_WIDTH,
                     i % TIME_TICKS ? 0.5 : share);
    }
}

// Each is painted from the floor up, over the taller ones.
static void paint_area(const struct chart *chart, size_t layers)
{
    const struct series *series = chart->series;
    cairo_move_to(chart->cairo, LEFT, PLOT_HEIGHT);
    VEC_FOREACH (point, &series->points) {
        double value = 0;
        for (size_t place = 0; place < MIN(layers, series->charted.count); place++)
            value += (double)point->charted[place];
        cairo_line_to(chart->cairo, x_of(chart, point),
                      y_of(chart, layers > series->charted.count ? (double)point->total : value));
    }
    cairo_line_to(chart->cairo, x_of(chart, &series->points.items[series->points.count - 1]),
                  PLOT_HEIGHT);
    bool is_rest = layers > series->charted.count || !layers;
    picture_set_colour(chart->cairo, is_rest ? REST_COLOUR : colours[layers - 1]);
    cairo_fill(chart->cairo);
}

static void paint_legend_row(const struct chart *chart, double *y, uint32_t colour,
                             const char *name, double per_hour, const char *remark)
{
    *y += LEGEND_ROW;
    picture_set_colour(chart->cairo, colour);
    cairo_rectangle(chart->cairo, LEFT, *y - 10, 12, 12);
    cairo_fill(chart->cairo);
    picture_set_colour(chart->cairo, PICTURE_INK);
    picture_text(chart->cairo, name, LEFT + 20, *y, PLOT_WIDTH - 360, 0);
    picture_text(chart->cairo, remark, PICTURE_WIDTH - 160, *y, 160, 0);
    if (isnan(per_hour))
        return;
    AUTO(freep)
    char *rate = xasprintf("%s an hour", amount_change(per_hour, report_unit(chart->report)).text);
    picture_text(chart->cairo, rate, PICTURE_WIDTH - 176, *y, 160, 1);
}

double picture_trend(cairo_t *cairo, const struct report *report)
{
    const struct series *series = report->series;
    struct chart chart = {cairo, report, series, 1, report_shows_rss(report)};
    paint_axes(&chart);
    for (size_t layers = series->charted.count + 1; layers > 0; layers--)
        paint_area(&chart, layers);

    double y = PLOT_HEIGHT + 30;
    if (chart.shows_rss) {
        VEC_FOREACH (point, &series->points)
            cairo_line_to(cairo, x_of(&chart, point), y_of(&chart, (double)point->rss_bytes));
        picture_set_colour(cairo, PICTURE_INK);
        cairo_set_line_join(cairo, CAIRO_LINE_JOIN_ROUND);
        cairo_stroke(cairo);
        paint_legend_row(&chart, &y, PICTURE_INK, "RSS", series->rss_per_hour, "");
    }
    for (size_t place = 0; place < series->charted.count; place++) {
        const struct series_growth *growth = &series->growth.items[series->charted.items[place]];
        AUTO(freep) char *name = report_charted_name(report, place);
        paint_legend_row(&chart, &y, colours[place], name,
                         series_is_growing(growth) ? growth->per_hour : NAN,
                         trend_describe(growth->trend));
    }
    if (series->growth.count > series->charted.count)
        paint_legend_row(&chart, &y, REST_COLOUR, "All other stacks", NAN, "");
    return y;
}
