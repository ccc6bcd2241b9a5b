// prober PID FILE OFFSET...
// Is another tool, with uprobes on a process. Each command answers with their hits so far.
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "target.h"

#define MAX_PROBES 16

int main(int argc, char **argv)
{
    char type[16] = "";
    REQUIRE(argc > 3 && argc <= 3 + MAX_PROBES);
    REQUIRE(read(open("/sys/bus/event_source/devices/uprobe/type", O_RDONLY), type, 15) > 0);

    int fds[MAX_PROBES], count = argc - 3;
    for (int i = 0; i < count; i++) {
        struct perf_event_attr attr = {
            .size = sizeof(attr),
            .type = (uint32_t)strtoul(type, NULL, 10),
            .uprobe_path = (uint64_t)argv[2],
            .probe_offset = strtoull(argv[3 + i], NULL, 16),
        };
        fds[i] = (int)syscall(SYS_perf_event_open, &attr, strtol(argv[1], NULL, 10), -1, -1, 0);
        REQUIRE(fds[i] >= 0);
    }
    for (long number;;) {
        next_command(&number);
        uint64_t sum = 0, hits;
        for (int i = 0; i < count; i++, sum += hits)
            REQUIRE(read(fds[i], &hits, sizeof(hits)) == sizeof(hits));
        reply("%lu", sum);
    }
}
