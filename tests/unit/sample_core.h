// A core of a child of the test itself, to read whole or damaged.
#pragma once

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "image/core.h"
#include "image/core_write.h"
#include "image/live.h"
#include "unit.h"

static inline struct error *no_progress(uint64_t done_bytes, uint64_t total_bytes)
{
    assert_true(done_bytes <= total_bytes);
    return NULL;
}

/** Returns a descriptor of the core, which is as this process is now. */
static inline int make_sample_core(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(pause());

    char path[] = "/tmp/heapsnap-test.XXXXXX";
    close(mkstemp(path));
    AUTO(process_closep) struct process *process = NULL;
    AUTO(image_closep) struct image *image = NULL;
    AUTO(outfile_closep) struct outfile *file = NULL;
    assert_ok(process_open(child, &process));
    assert_ok(live_open(process, &(struct live_options){.contents = LIVE_AS_CORE}, &image));
    assert_ok(outfile_open(path, 0600, &file));
    AUTO(sink_freep) struct sink *sink = sink_new(file, false);
    assert_ok(core_write(image, sink, no_progress));
    assert_ok(image_finish(image));
    assert_ok(outfile_commit(file));
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);

    FILE *stream = fopen(path, "r+e");
    unlink(path);
    return fileno(stream);
}

/** Changes a few bytes from @start to @end of the file, runs @check on it, and changes them back.
 */
static inline void with_damage(int fd, uint64_t start, uint64_t end,
                               void (*check)(const char *path))
{
    struct {
        uint64_t offset;
        uint8_t byte;
    } saved[8];
    for (size_t i = 0; i < ARRAY_SIZE(saved); i++) {
        uint8_t byte = (uint8_t)(i % 2 ? random_word() : 0xff);
        saved[i].offset = start + random_below(end - start);
        assert_true(file_read_at(fd, saved[i].offset, &saved[i].byte, 1));
        assert_true(file_write_at(fd, saved[i].offset, &byte, 1));
    }
    check(file_fd_path(fd).text);
    for (size_t i = ARRAY_SIZE(saved); i-- > 0;)
        assert_true(file_write_at(fd, saved[i].offset, &saved[i].byte, 1));
}
