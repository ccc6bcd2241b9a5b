#include "sample_core.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "image/stub.h"
#include "process/cow_clone.h"
#include "process/pagemap.h"

static int opened;

static void check_core(const char *path)
{
    AUTO(image_closep) struct image *image = NULL;
    AUTO(error_freep) struct error *err = core_open(path, &image);
    if (err) {
        assert_int_equal(err->code, ERR_FORMAT);
        return;
    }
    opened++;
    uint64_t covered = 0;
    VEC_FOREACH (extent, &image->extents) {
        uint8_t bytes[64];
        assert_true(covered <= extent->start && extent->start < extent->end);
        covered = extent->end;
        image_read(image, extent->end - 32, bytes, sizeof(bytes));
    }
    assert_ok(image_check(image));

    AUTO(locator_free) struct locator locator;
    assert_ok(locator_init(&locator, NULL, NULL));
    if (opened % 10 == 0)
        core_find_modules(image, &locator);
}

TEST(a_damaged_core_is_refused_or_read_within_its_bounds)
{
    AUTO(closep) int fd = make_sample_core();
    for (int round = 0; round < 1500; round++)
        with_damage(fd, 0, 256ULL << round % 8, check_core);
    assert_in_range(opened, 300, 1499);

    for (off_t bytes = 30000; bytes >= 0; bytes -= 97) {
        assert_int_equal(ftruncate(fd, bytes), 0);
        check_core(file_fd_path(fd).text);
    }
}

TEST(both_ways_to_find_touched_pages_agree)
{
    const size_t pages = 20000;
    char *start = mmap(NULL, pages * MIN_PAGE_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(start, pages * MIN_PAGE_BYTES, MADV_NOHUGEPAGE);
    range_list lists[3] = {0};
    for (char *page = start; page < start + pages * MIN_PAGE_BYTES; page += MIN_PAGE_BYTES) {
        if (random_below(3) == 0) {
            *page = 1;
            range_list_add(&lists[0], (uint64_t)page, (uint64_t)page + MIN_PAGE_BYTES);
        }
    }

    AUTO(closep) int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    struct range all = {(uint64_t)start, (uint64_t)start + pages * MIN_PAGE_BYTES};
    pagemap_find_touched(fd, all, &lists[1]);
    pagemap_read_touched(fd, all, &lists[2]);
    for (size_t i = 3; i-- > 0; free(lists[i].items)) {
        assert_int_equal(lists[i].count, lists[0].count);
        assert_memory_equal(lists[i].items, lists[0].items, lists[0].count * sizeof(struct range));
    }
    munmap(start, pages * MIN_PAGE_BYTES);
}

static void shell(const char *folder, const char *script)
{
    AUTO(freep) char *command = xasprintf("cd %s && %s", folder, script);
    assert_int_equal(system(command), 0);
}

// The folder stands for /proc, and holds a version 2 hierarchy whose limit is one level up.
TEST(a_cgroup_that_dies_together_needs_room_for_a_whole_copy)
{
    char folder[] = "/tmp/heapsnap-test.XXXXXX";
    shell(mkdtemp(folder),
          "mkdir -p 7 self sys/vm cg/pod/app; echo 0::/pod/app >7/cgroup;"
          "echo \"1 1 0:1 / $PWD/cg rw - cgroup2 cgroup2 rw\" >self/mountinfo;"
          "printf 'MemAvailable: 9000000 kB\\nCommitLimit: 300 kB\\nCommitted_AS: 100 kB' >meminfo;"
          "cd cg/pod; echo max >app/memory.max; echo $((600 << 20)) >memory.max;"
          "echo $((450 << 20)) >memory.current;"
          "printf 'inactive_file %d\\nfile_dirty %d' $((60 << 20)) $((10 << 20)) >memory.stat");
    const size_t bytes = 220 * MIB;
    AUTO(freep) char *memory = memset(xzalloc(bytes), 1, bytes);
    struct process self = {
        .pid = getpid(), .live_tid = getpid(), .dir_fd = open("/proc/self", O_PATH | O_CLOEXEC)};

    static const char *const changes[] = {
        "true", "echo 1 >cg/pod/memory.oom.group",
        "rm cg/pod/memory.oom.group; echo 2 >sys/vm/overcommit_memory"};
    for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
        shell(folder, changes[i]);
        AUTO(headroom_close) struct headroom room;
        uint64_t reserve;
        headroom_open_at(folder, 7, &room);
        assert_int_equal(headroom_free_bytes(&room), 200 * MIB);
        assert_int_equal(error_failed(cow_clone_check(&self, &(struct maps){0}, &room, &reserve)),
                         i > 0);
    }
    shell(folder, "rm -r \"$PWD\"");
}

TEST(a_cgroup_is_found_from_any_namespace_or_known_to_be_hidden)
{
    static const struct {
        const char *path, *root;
        uint64_t free_mib; // 0 if it is hidden
    } cases[] = {
        {"/pod/app", "/", 5},      {"/a/pod/app", "/a", 5}, {"/../app", "/../..", 5},
        {"/", "/../..", 5},        {"/../app", "/", 0},     {"/ab/pod/app", "/a", 0},
        {"/../pod/app", "/..", 5},
    };
    char folder[] = "/tmp/heapsnap-test.XXXXXX";
    shell(mkdtemp(folder),
          "mkdir -p 7 self cg/pod/app cg/other/app; echo 7 >cg/pod/app/cgroup.procs;"
          "echo $((5 << 20)) >cg/pod/memory.max; echo 77 >cg/other/app/cgroup.procs");
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(freep)
        char *setup = xasprintf(
            "echo 0::%s >7/cgroup; echo \"1 1 0:1 %s $PWD/cg rw - cgroup2 c rw\" >self/mountinfo",
            cases[i].path, cases[i].root);
        shell(folder, setup);
        AUTO(headroom_close) struct headroom room;
        headroom_open_at(folder, 7, &room);
        assert_int_equal(room.cgroups.is_hidden ? 0 : headroom_free_bytes(&room),
                         cases[i].free_mib * MIB);
    }
    shell(folder, "rm -r \"$PWD\"");
}

TEST(an_exit_just_before_a_pause_is_named_as_the_cause)
{
    pid_t child = fork();
    if (child == 0)
        _exit(pause());
    AUTO(process_closep) struct process *process = NULL;
    AUTO(modules_closep) struct modules *modules = NULL;
    AUTO(vec_freep) inject_slots slots = {0};
    assert_ok(process_open(child, &process));
    assert_ok(modules_open(process, &modules));
    assert_ok(stub_find_room(modules, &slots));
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_fails(stub_find_room(modules, &slots), ERR_GONE);
}

RUN_TESTS(CASE(a_cgroup_is_found_from_any_namespace_or_known_to_be_hidden),
          CASE(an_exit_just_before_a_pause_is_named_as_the_cause),
          CASE(a_damaged_core_is_refused_or_read_within_its_bounds),
          CASE(both_ways_to_find_touched_pages_agree),
          CASE(a_cgroup_that_dies_together_needs_room_for_a_whole_copy))
