#include "cli/analyses/heap_print.h"

#include "cli/terminal.h"

void heap_print_regions(FILE *out, const struct heap *heap, const struct regions *regions,
                        bool is_growth)
{
    fprintf(out, "\nResident memory%s%s: %s\n", regions->swap_bytes ? " and swap" : "",
            regions->is_estimate ? ", estimated from the core's contents" : "",
            output_amount(regions->total_bytes, "bytes", is_growth).text);
    for (enum region region = regions_first(heap); region < REGION_COUNT; region++) {
        fprintf(out, "%12s", output_amount(regions->bytes[region], "bytes", is_growth).text);
        if (!is_growth)
            fprintf(out, " %4.0f %%",
                    100.0 * (double)regions->bytes[region] / (double)MAX(regions->total_bytes, 1));
        fputs("  ", out);
        terminal_wrap(out, is_growth ? 14 : 21, regions_describe(region, heap));
    }
}

void heap_json_amount(struct json *json, struct heap_total total)
{
    json_integer(json, "blocks", total.blocks);
    json_integer(json, "bytes", total.bytes);
}

void heap_json_total(struct json *json, const char *key, struct heap_total total, bool known)
{
    if (!known) {
        json_null(json, key);
        return;
    }
    json_begin_row(json, key);
    heap_json_amount(json, total);
    json_end(json, '}');
}
