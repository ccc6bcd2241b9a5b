#include "record/engine/calibrate.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include "arch/probed.h"
#include "base/clock.h"
#include "base/file.h"
#include "record/engine/uretprobe_bugs.h"

#define BATCHES 5
#define CALLS_PER_BATCH 40

// Turns *@context from an address in the program, which is the first object, into a file offset.
static int to_file_offset(struct dl_phdr_info *info, size_t size __attribute__((unused)),
                          void *context)
{
    uint64_t *place = context, addr = *place - info->dlpi_addr;
    for (const Elf64_Phdr *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        if (segment->p_type == PT_LOAD && addr - segment->p_vaddr < segment->p_filesz)
            *place = addr - segment->p_vaddr + segment->p_offset;
    }
    return 1;
}

static struct uprobe probe_on(void (*function)(void), bool on_return)
{
    struct uprobe probe = {(uint64_t)function, on_return, on_return};
    dl_iterate_phdr(to_file_offset, &probe.file_offset);
    return probe;
}

static double time_calls(void (*function)(void))
{
    uint64_t best_ns = UINT64_MAX;
    for (int batch = 0; batch < BATCHES; batch++) {
        uint64_t started_ns = clock_now_ns();
        for (int call = 0; call < CALLS_PER_BATCH; call++)
            function();
        uint64_t taken_ns = clock_now_ns() - started_ns;
        best_ns = MIN(best_ns, taken_ns);
    }
    return (double)best_ns / CALLS_PER_BATCH;
}

struct error *calibrate_traps(int program_fd, bool session, uprobe_links *links,
                              struct trap_costs *ret)
{
    AUTO(closep) int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_os(errno, "cannot open /proc/self/exe");

    bool may_return = uretprobe_bugs_spare_us();
    struct uprobe probes[] = {
        probe_on(calibrate_emulated, false),
        probe_on(calibrate_stepped, false),
        probe_on(calibrate_returning, may_return),
    };
    TRY(uprobe_attach(
        &(struct uprobe_request){program_fd, session, getpid(), fd, probes, ARRAY_SIZE(probes)},
        links));

    ret->emulated_ns = time_calls(calibrate_emulated);
    ret->stepped_ns = time_calls(calibrate_stepped);
    double both_ns = time_calls(calibrate_returning);
    ret->return_ns = may_return ? MAX(both_ns - ret->emulated_ns, 0) : ret->emulated_ns;
    return NULL;
}
