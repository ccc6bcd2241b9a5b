#include "record/type.h"

const struct record_type_info record_types[RECORD_TYPE_COUNT] = {
    [RECORD_HEAP] = {"heap", NULL, "heap", "block", "allocation", "freed", NULL},
    [RECORD_CPU] = {"cpu", &engine_cpu, "thread", "sample", "sample", NULL,
                    "it used too little CPU time to be sampled; record it under load, or raise "
                    "--frequency; heapsnap threads shows where it waits"},
    [RECORD_MMAP] = {"mmap", &engine_mmap, "mapping", "mapping", "mapping", "unmapped",
                     "it mapped nothing; record for longer, or use --type faults for growth inside "
                     "the mappings that it has"},
    [RECORD_FAULTS] = {"faults", &engine_faults, NULL, "page", "fault", "touched again",
                       "no page fault was sampled; record for longer, under the load that makes it "
                       "grow"},
};

struct error *record_type_named(const char *name, enum record_type *ret)
{
    for (*ret = 0; *ret < RECORD_TYPE_COUNT; (*ret)++) {
        if (strcmp(name, record_types[*ret].name) == 0)
            return NULL;
    }
    return error_new(ERR_USAGE, "'%s' is not heap, cpu, mmap or faults", name);
}
