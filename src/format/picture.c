// SVG, PDF and PNG: a heading and a flame graph or a trend chart, on a page of their size.
#include "format/picture.h"

#include <cairo-pdf.h>
#include <cairo-svg.h>
#include <math.h>

#include "base/text.h"
#include "format/dot.h"
#include "format/format.h"

#define MARGIN 24.0
#define HEADING_HEIGHT 56.0
#define NOTE_HEIGHT 16.0
#define MAX_NOTES 12
#define PNG_SCALE 1.5
#define MAX_TEXT_BYTES 400

void picture_set_colour(cairo_t *cairo, uint32_t rgb)
{
    cairo_set_source_rgb(cairo, (rgb >> 16) / 255.0, (rgb >> 8 & 0xff) / 255.0,
                         (rgb & 0xff) / 255.0);
}

void picture_text(cairo_t *cairo, const char *text, double x, double y, double width, double align)
{
    for (int length = text_fit(text, MAX_TEXT_BYTES); length > 0;) {
        AUTO(freep) char *shown = xasprintf("%.*s%s", length, text, text[length] ? "…" : "");
        cairo_text_extents_t size;
        cairo_text_extents(cairo, shown, &size);
        if (size.x_advance <= width) {
            cairo_move_to(cairo, x - size.x_advance * align, y);
            cairo_show_text(cairo, shown);
            return;
        }
        length = text_fit(text, (size_t)fmin(length * fmax(width, 0) / size.x_advance, length - 1));
    }
}

static void set_font(cairo_t *cairo, double size, cairo_font_weight_t weight, uint32_t rgb)
{
    cairo_select_font_face(cairo, "sans-serif", CAIRO_FONT_SLANT_NORMAL, weight);
    cairo_set_font_size(cairo, size);
    picture_set_colour(cairo, rgb);
}

static double paint_page(cairo_t *cairo, const struct report *report)
{
    AUTO(freep) char *headline = report_headline(report);
    AUTO(freep) char *why_empty = report_why_empty(report);
    cairo_translate(cairo, MARGIN, MARGIN);
    set_font(cairo, 18, CAIRO_FONT_WEIGHT_BOLD, PICTURE_INK);
    picture_text(cairo, report->title, 0, 16, PICTURE_WIDTH, 0);
    set_font(cairo, 12, CAIRO_FONT_WEIGHT_NORMAL, PICTURE_FAINT_INK);
    picture_text(cairo, headline, 0, 36, PICTURE_WIDTH, 0);

    cairo_translate(cairo, 0, HEADING_HEIGHT);
    cairo_set_font_size(cairo, 11);
    double height = NOTE_HEIGHT;
    if (why_empty)
        picture_text(cairo, why_empty, 0, NOTE_HEIGHT, PICTURE_WIDTH, 0);
    else
        height += (report_shows_growth(report) ? picture_trend : picture_flame)(cairo, report);

    set_font(cairo, 10, CAIRO_FONT_WEIGHT_NORMAL, PICTURE_FAINT_INK);
    for (size_t i = 0; i < MIN(report->notes.count, MAX_NOTES); i++) {
        height += NOTE_HEIGHT;
        picture_text(cairo, report->notes.items[i], 0, height, PICTURE_WIDTH, 0);
    }
    return HEADING_HEIGHT + height + 2 * MARGIN;
}

static cairo_status_t write_bytes(void *out, const unsigned char *data, unsigned bytes)
{
    fwrite(data, 1, bytes, out);
    return CAIRO_STATUS_SUCCESS;
}

static cairo_surface_t *new_page(const char *type, FILE *out, double width, double height)
{
    if (strcmp(type, "svg") == 0)
        return cairo_svg_surface_create_for_stream(write_bytes, out, width, height);
    if (strcmp(type, "pdf") == 0)
        return cairo_pdf_surface_create_for_stream(write_bytes, out, width, height);
    cairo_surface_t *image = cairo_image_surface_create(
        CAIRO_FORMAT_RGB24, (int)(width * PNG_SCALE), (int)(height * PNG_SCALE));
    cairo_surface_set_device_scale(image, PNG_SCALE, PNG_SCALE);
    return image;
}

// The height is known only once everything has been drawn, so that is done twice.
static double measure_page(const struct report *report)
{
    cairo_surface_t *scrap = cairo_image_surface_create(CAIRO_FORMAT_RGB24, 1, 1);
    cairo_t *cairo = cairo_create(scrap);
    double height = paint_page(cairo, report);
    cairo_destroy(cairo);
    cairo_surface_destroy(scrap);
    return height;
}

static struct error *write_picture(const struct report *report, const char *type, FILE *out)
{
    if (report->view == VIEW_GRAPH)
        return dot_render(report, type, out);

    cairo_surface_t *page = new_page(type, out, PICTURE_WIDTH + 2 * MARGIN, measure_page(report));
    cairo_t *cairo = cairo_create(page);
    picture_set_colour(cairo, 0xffffff);
    cairo_paint(cairo);
    paint_page(cairo, report);
    cairo_status_t status = cairo_status(cairo);
    cairo_destroy(cairo);

    if (!status && cairo_surface_get_type(page) == CAIRO_SURFACE_TYPE_IMAGE)
        status = cairo_surface_write_to_png_stream(page, write_bytes, out);
    cairo_surface_finish(page);
    status = status ? status : cairo_surface_status(page);
    cairo_surface_destroy(page);
    return status ? error_new(ERR_OS, "cannot draw the picture: %s", cairo_status_to_string(status))
                  : NULL;
}

struct error *format_write_svg(const struct report *report, FILE *out)
{
    return write_picture(report, "svg", out);
}

struct error *format_write_pdf(const struct report *report, FILE *out)
{
    return write_picture(report, "pdf", out);
}

struct error *format_write_png(const struct report *report, FILE *out)
{
    return write_picture(report, "png", out);
}
