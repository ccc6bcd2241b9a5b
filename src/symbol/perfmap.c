#include "symbol/perfmap.h"

#include "base/file.h"

#define MAX_MAP_BYTES GIB
#define MAX_LINE_BYTES 4096
#define MAX_RENAMINGS (1 << 24)

char *perfmap_path(const struct process *process)
{
    struct process_status status = {0};
    error_free(process_read_status(process, process->pid, &status));
    return xasprintf("/tmp/perf-%d.map", status.inner_pid ? status.inner_pid : process->pid);
}

// Returns how many it named.
static size_t take_line(const char *line, struct perfmap_query *queries, size_t count)
{
    char *size_text, *name;
    uint64_t start = strtoull(line, &size_text, 16), size = strtoull(size_text, &name, 16);
    if (*size_text != ' ' || *name != ' ' || !name[1])
        return 0;

    size_t first = SEARCH_FIRST(i, count, queries[i].addr >= start), end = first;
    for (; end < count && queries[end].addr - start < size; end++) {
        free(queries[end].name);
        queries[end].name = xstrdup(name + 1);
    }
    return end - first;
}

void perfmap_name(int fd, struct perfmap_query *queries, size_t count)
{
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file) {
        closep(&fd);
        return;
    }

    // A last line without its end is still being written.
    char line[MAX_LINE_BYTES];
    size_t length = 0, named = 0;
    int byte;
    for (uint64_t read = 0;
         read < MAX_MAP_BYTES && named < MAX_RENAMINGS && (byte = getc_unlocked(file)) != EOF;
         read++) {
        if (byte == '\n') {
            line[length] = '\0';
            named += take_line(line, queries, count);
            length = 0;
        } else if (length + 1 < sizeof(line)) {
            line[length++] = (char)byte;
        }
    }
    fclose(file);
}
