#include "process/pagemap.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "base/file.h"
#include "base/page.h"

#define BATCH 4096

// Bits of an entry in the file. A guard page poses as swapped.
#define ENTRY_PRESENT (1ULL << 63)
#define ENTRY_SWAPPED (1ULL << 62)
#define ENTRY_GUARD (1ULL << 58)

// The PAGEMAP_SCAN ioctl, which older headers lack.
struct scan_request {
    uint64_t size, flags, start, end, walk_end, found_addr, found_capacity, max_pages;
    uint64_t inverted, all_of, any_of, reported;
};

struct scan_found {
    uint64_t start, end, categories;
};

#define SCAN_IOCTL _IOWR('f', 16, struct scan_request)
#define SCAN_PRESENT (1 << 3)
#define SCAN_SWAPPED (1 << 4)
#define SCAN_ZERO_PAGE (1 << 5)
#define SCAN_GUARD (1 << 8)

struct error *pagemap_open(const struct process *process, int *ret_fd)
{
    *ret_fd = openat(process->dir_fd, "pagemap", O_RDONLY | O_CLOEXEC);
    return *ret_fd < 0 ? error_os(errno, "cannot open /proc/%d/pagemap", process->pid) : NULL;
}

void pagemap_read_touched(int pagemap_fd, struct range range, range_list *touched)
{
    uint64_t entries[BATCH];
    for (uint64_t addr = range.start; addr < range.end;) {
        size_t count = MIN((range.end - addr) / page_bytes(), BATCH);
        if (!file_read_at(pagemap_fd, addr / page_bytes() * sizeof(*entries), entries,
                          count * sizeof(*entries))) {
            range_list_add(touched, addr, range.end);
            return;
        }
        for (size_t i = 0; i < count; i++, addr += page_bytes()) {
            if (entries[i] & (ENTRY_PRESENT | ENTRY_SWAPPED) && !(entries[i] & ENTRY_GUARD))
                range_list_add(touched, addr, addr + page_bytes());
        }
    }
}

// Moves @range's start on as far as the kernel has answered.
static void scan(int pagemap_fd, uint64_t unwanted, struct range *range, range_list *touched)
{
    struct scan_found found[BATCH / 8] = {0};
    while (range->start < range->end) {
        struct scan_request request = {
            .size = sizeof(request),
            .start = range->start,
            .end = range->end,
            .found_addr = (uint64_t)found,
            .found_capacity = ARRAY_SIZE(found),
            .inverted = unwanted,
            .all_of = unwanted,
            .any_of = SCAN_PRESENT | SCAN_SWAPPED,
            .reported = SCAN_PRESENT | SCAN_SWAPPED,
        };
        int count = ioctl(pagemap_fd, SCAN_IOCTL, &request);
        if (count < 0 || request.walk_end <= range->start)
            return;
        for (int i = 0; i < count; i++)
            range_list_add(touched, found[i].start, found[i].end);
        range->start = MAX(request.walk_end, count ? found[count - 1].end : 0);
    }
}

void pagemap_find_touched(int pagemap_fd, struct range range, range_list *touched)
{
    scan(pagemap_fd, SCAN_ZERO_PAGE | SCAN_GUARD, &range, touched);
    scan(pagemap_fd, SCAN_ZERO_PAGE, &range, touched);
    pagemap_read_touched(pagemap_fd, range, touched);
}
