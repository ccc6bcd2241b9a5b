// The text of /proc and of cgroups, and perf maps. Every parser is given the whole input.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "fuzz.h"
#include "process/headroom.h"
#include "process/maps.h"
#include "symbol/perfmap.h"

const bool fuzz_keeps_offsets = false;

// In the current folder, a /proc and a cgroup whose files are all the one that is returned.
static int make_tree(void)
{
    static const char *const folders[] = {"1", "self", "sys", "sys/vm", "cgroup"};
    static const char *const files[] = {
        "1/cgroup",          "self/mountinfo",          "sys/vm/overcommit_memory",
        "meminfo",           "cgroup/memory.current",   "cgroup/memory.stat",
        "cgroup/memory.max", "cgroup/memory.oom.group",
    };
    int fd = fuzz_file("", 0);
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        mkdir(folders[i], 0777);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        unlink(files[i]);
        REQUIRE(symlink(file_fd_path(fd).text, files[i]) == 0);
    }
    return fd;
}

static void read_room(const uint8_t *data, size_t bytes)
{
    static int fd = -1;
    AUTO(closep) int before_fd = open(".", O_PATH | O_CLOEXEC);
    REQUIRE(chdir(fuzz_folder()) == 0);
    if (fd < 0)
        fd = make_tree();
    REQUIRE(ftruncate(fd, 0) == 0 && file_write_at(fd, 0, data, bytes));

    AUTO(headroom_close) struct headroom room;
    headroom_open_at(".", 1, &room);
    headroom_free_bytes(&room);
    headroom_uncommitted_bytes(&room);
    REQUIRE(fchdir(before_fd) == 0);
}

static void read_perf_map(const uint8_t *data, size_t bytes)
{
    struct perfmap_query queries[] = {{0, NULL}, {0x1008, NULL}, {UINT64_MAX, NULL}};
    perfmap_name(fuzz_file(data, bytes), queries, ARRAY_SIZE(queries));
    for (size_t i = 0; i < ARRAY_SIZE(queries); i++)
        free(queries[i].name);
}

static char *print_maps(const struct maps *maps)
{
    char *text = NULL;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    VEC_FOREACH (mapping, &maps->list)
        maps_print(out, mapping);
    fclose(out);
    return text;
}

// What a core's note holds must read back as it was written.
static struct error *read_maps(const char *text)
{
    AUTO(maps_free) struct maps maps = {0};
    TRY(maps_parse(xstrdup(text), &maps));
    VEC_FOREACH (mapping, &maps.list) {
        REQUIRE(maps_find(&maps, mapping->end - 1) == mapping);
        free(maps_file_path(mapping));
    }
    AUTO(freep) char *first = print_maps(&maps);
    REQUIRE_OK(maps_parse(xstrdup(first), &maps));
    AUTO(freep) char *second = print_maps(&maps);
    REQUIRE(strcmp(first, second) == 0);
    return NULL;
}

struct error *fuzz_parse(const uint8_t *data, size_t bytes)
{
    AUTO(freep) char *text = xstrndup((const char *)data, bytes);
    AUTO(freep) char *clean = text_sanitize(text);
    REQUIRE(!strpbrk(clean, "\n\033"));
    process_parse_status(text);
    process_stat_field(text, 28);
    read_room(data, bytes);
    read_perf_map(data, bytes);
    return read_maps(text);
}

// Each begins as smaps does, which passes over the lines that start with a capital.
void fuzz_make_seeds(void)
{
    static const char *const seeds[][2] = {
        {"smaps", "Rss: 8 kB\nSwap: 4 kB\nKnown: 8 kB\nVmFlags: rd wr dd dc\n"
                  "3000-4000 r-xs 00001000 08:01 77 /srv/a\\012b (deleted)\n"},
        {"status", "State:\tS (sleeping)\nTgid:\t7\nNStgid:\t7\t1\nPPid:\t1\nVmRSS:\t 12 kB\n"
                   "Seccomp:\t2\nX x86_Thread_features:\tshstk\n"},
        {"stat", "X (a) b) S 1 7 7 0 -1 4194560 9 0 0 0 0 0 0 0 20 0 1 0 5 4096 2 9 1 1 8192 0\n"},
        {"cgroup", "MemAvailable: 900 kB\nX::/\nX:cpu,memory:/a/b\n"
                   "X 1 0:2 / cgroup rw - cgroup2 none rw\n"
                   "X 1 0:3 /a cgroup rw - cgroup none rw,memory\n"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(seeds); i++) {
        AUTO(freep) char *text = xasprintf("2-2000 rw-p 0 0:0 0 [heap]\n%s", seeds[i][1]);
        fuzz_seed(seeds[i][0], text, strlen(text));
    }
}
