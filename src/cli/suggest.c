#include "cli/suggest.h"

#include <ctype.h>
#include <string.h>

#include "base/macros.h"

#define MAX_BYTES 32
#define LEAST_PART_BYTES 3

// The fewest insertions, deletions, replacements and swaps of neighbours that turn @a into @b.
static size_t count_edits(const char *a, const char *b)
{
    size_t edits[MAX_BYTES + 1][MAX_BYTES + 1] = {0};
    size_t a_bytes = strlen(a), b_bytes = strlen(b);
    for (size_t i = 0; i <= a_bytes; i++) {
        for (size_t k = 0; k <= b_bytes; k++) {
            size_t least = i + k;
            if (i && k)
                least = MIN(edits[i - 1][k - 1] + (a[i - 1] != b[k - 1]),
                            MIN(edits[i - 1][k], edits[i][k - 1]) + 1);
            if (i > 1 && k > 1 && a[i - 1] == b[k - 2] && a[i - 2] == b[k - 1])
                least = MIN(least, edits[i - 2][k - 2] + 1);
            edits[i][k] = least;
        }
    }
    return edits[a_bytes][b_bytes];
}

void suggest_consider(struct suggestion *suggestion, const char *name)
{
    size_t bytes = suggestion->typed_bytes;
    if (bytes > MAX_BYTES || strlen(name) > MAX_BYTES)
        return;
    char typed[MAX_BYTES + 1] = "";
    for (size_t i = 0; i < bytes; i++)
        typed[i] = (char)tolower((unsigned char)suggestion->typed[i]);

    // A word that is part of the name, or holds all of it, ranks between one slip and two.
    size_t edits = count_edits(typed, name), cost = 2 * edits;
    if (bytes >= LEAST_PART_BYTES && (strstr(name, typed) || strstr(typed, name)))
        cost = MIN(cost, 3);
    else if (edits > bytes / 3)
        return;
    if (!suggestion->best || cost < suggestion->best_cost) {
        suggestion->best = name;
        suggestion->best_cost = cost;
    }
}
