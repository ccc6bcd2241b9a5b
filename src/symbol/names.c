#include "symbol/names.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "process/budget.h"
#include "symbol/debugfile.h"
#include "symbol/demangle.h"
#include "symbol/pclntab.h"

#define LEAST_SPARE_BYTES (4 * MIB) // for what is parsed

struct names {
    const struct binary *binary;
    int root_fd;
    bool may_download;
    struct pclntab *go_table;
    bool is_unloaded;     // the rest is read at the first address that is not Go's
    bool has_tried_dwarf; // which a variable's name does not need, and takes long to unpack
    Dwfl *dwfl;
    Dwfl_Module *module;
    symtab symbols, variables;
    bool has_variables;
    struct lines lines;
    Dwarf *dwarf;
    Dwarf_Addr dwarf_bias;
    bool expects_dwarf;
    char *rejected_path;
    named_places found;
};

// dwz moves what several files share to one more, which libdwfl asks for once it has the first.
static bool is_shared_file_query(Dwfl_Module *module, const char *link_name, char *ret_build_id)
{
    Dwarf_Addr bias;
    const char *name;
    const void *id;
    GElf_Word crc;
    Elf *elf = dwfl_module_getelf(module, &bias);
    const char *own_link = elf ? dwelf_elf_gnu_debuglink(elf, &crc) : NULL;
    if (!link_name || (own_link && strcmp(own_link, link_name) == 0))
        return false;

    ssize_t id_bytes =
        dwelf_dwarf_gnu_debugaltlink(dwfl_module_getdwarf(module, &bias), &name, &id);
    binary_format_build_id(id, id_bytes, ret_build_id);
    return true;
}

// libdw maps the whole file as data, and unpacks the sections that are compressed.
static bool can_afford_dwarf(const struct binary *binary, bool is_mapped)
{
    uint64_t bytes = (is_mapped ? 0 : binary->file_bytes) + LEAST_SPARE_BYTES;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        GElf_Shdr header;
        Elf64_Chdr packed;
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_COMPRESSED &&
            file_read_at(binary->fd, header.sh_offset, &packed, sizeof(packed)))
            bytes += MIN(packed.ch_size, 1024 * GIB);
    }
    return budget_allows(bytes, "debug information, so some frames lack lines or names");
}

// libdwfl's own search would open the target's paths in our root.
static int find_debuginfo(Dwfl_Module *module, void **userdata, const char *module_name,
                          Dwarf_Addr base, const char *file_name __attribute__((unused)),
                          const char *link_name, GElf_Word link_crc, char **ret_path)
{
    struct names *names = *userdata;
    struct debugfile_query query = {
        names->root_fd, names->binary->path,  names->binary->build_id, link_name,
        link_crc,       &names->rejected_path};
    char shared_id[sizeof(names->binary->build_id)];
    if (is_shared_file_query(module, link_name, shared_id))
        query.build_id = shared_id;

    int fd = debugfile_open(&query);
    if (fd >= 0) {
        AUTO(binary_closep) struct binary *found = binary_open(fd, "");
        if (!can_afford_dwarf(found, false))
            return -1;
        names->expects_dwarf |= binary_has_section(found, ".debug_info");
        return TAKE_FD(found->fd);
    }
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (!names->may_download || !servers || !*servers)
        return -1;

    // Given no names, it goes by build id alone.
    return dwfl_standard_find_debuginfo(module, userdata, module_name, base, NULL, NULL, 0,
                                        ret_path);
}

// The file may have been overwritten in place since it was opened.
static bool is_unchanged(const struct binary *binary)
{
    AUTO(binary_closep)
    struct binary *now = binary_open(fcntl(binary->fd, F_DUPFD_CLOEXEC, 0), binary->path);
    return now->elf && now->code_end == binary->code_end &&
           strcmp(now->build_id, binary->build_id) == 0;
}

static void load(struct names *names)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_debuginfo};
    const struct binary *binary = names->binary;

    names->dwfl = dwfl_begin(&callbacks);
    AUTO(closep) int fd = fcntl(binary->fd, F_DUPFD_CLOEXEC, 0);
    if (!names->dwfl || fd < 0)
        return;
    Dwfl_Module *module = dwfl_report_elf(names->dwfl, binary->name, binary->path, fd, 0, true);
    dwfl_report_end(names->dwfl, NULL, NULL);
    if (!module)
        return;
    (void)TAKE_FD(fd);

    void **userdata;
    dwfl_module_info(module, &userdata, NULL, NULL, NULL, NULL, NULL, NULL);
    *userdata = names;
    names->module = module;
    symtab_read(module, false, &names->symbols);
}

static void load_dwarf(struct names *names)
{
    bool is_inside = binary_has_section(names->binary, ".debug_info");
    if (is_inside && !can_afford_dwarf(names->binary, true))
        return;
    names->expects_dwarf |= is_inside;
    names->dwarf = dwfl_module_getdwarf(names->module, &names->dwarf_bias);
    if (names->dwarf)
        lines_index(&names->lines, names->dwarf);
}

struct names *names_open(const struct binary *binary, int root_fd, bool may_download)
{
    struct names *names = xzalloc(sizeof(*names));
    names->binary = binary;
    names->root_fd = root_fd;
    names->may_download = may_download;
    names->is_unloaded = binary->elf && is_unchanged(binary);
    if (names->is_unloaded && pclntab_is_expected(binary))
        error_free(pclntab_open(binary, &names->go_table));
    return names;
}

void names_clear_places(named_places *places)
{
    VEC_FOREACH (place, places) {
        free(place->function);
        free(place->symbol);
        free(place->file);
    }
    places->count = 0;
}

void names_close(struct names *names)
{
    if (!names)
        return;
    names_clear_places(&names->found);
    free(names->found.items);
    free(names->rejected_path);
    free(names->symbols.items);
    free(names->variables.items);
    lines_free(&names->lines);
    pclntab_close(names->go_table);
    dwfl_end(names->dwfl);
    free(names);
}

static char *full_path(const struct source_place *place)
{
    if (!place->file)
        return xstrdup("");
    if (*place->file == '/' || !place->folder || *place->folder != '/')
        return xstrdup(place->file);
    return xasprintf("%s/%s", place->folder, place->file);
}

static void load_once(struct names *names)
{
    if (names->is_unloaded)
        load(names);
    names->is_unloaded = false;
}

static void load_all_once(struct names *names)
{
    load_once(names);
    if (names->module && !TAKE_LEAVING(names->has_tried_dwarf, true))
        load_dwarf(names);
}

static bool find_in_go(struct names *names, uint64_t addr)
{
    AUTO(pclntab_places_free) pclntab_places places = {0};
    if (names->go_table)
        pclntab_find_places(names->go_table, addr, &places);
    VEC_FOREACH (place, &places)
        VEC_PUSH(&names->found, {xstrdup(place->function), xstrdup(place->function),
                                 xstrdup(place->file), place->line});
    return places.count;
}

const named_places *names_find(struct names *names, uint64_t addr)
{
    names_clear_places(&names->found);
    if (find_in_go(names, addr))
        return &names->found;
    load_all_once(names);

    AUTO(vec_freep) source_places places = {0};
    lines_find(&names->lines, addr - names->dwarf_bias, &places);
    if (!places.count)
        VEC_PUSH(&places, {0});

    // The symbol knows a C++ function's scope where DWARF has no linkage name for it, and a C
    // function's public name. DWARF knows what `f.constprop.0` and `f.cold` were called.
    struct source_place *real = &places.items[places.count - 1];
    const struct symtab_entry *entry = symtab_find(&names->symbols, addr);
    const char *symbol = entry ? entry->name : NULL;
    bool is_clone = symbol && symbol[strcspn(symbol, ".@")] == '.';
    if (symbol && (!real->function || !is_clone || (!real->is_linkage_name && symbol[1] == 'Z')))
        real->function = symbol;

    VEC_FOREACH (place, &places) {
        char *name = place->function ? xstrndup(place->function, strcspn(place->function, "@"))
                                     : xasprintf("%s+0x%" PRIx64, names->binary->name, addr);
        VEC_PUSH(&names->found, {demangle(name), name, full_path(place), place->line});
    }
    return &names->found;
}

const struct symtab_entry *names_find_variable(struct names *names, uint64_t addr)
{
    load_once(names);
    if (names->module && !names->has_variables)
        symtab_read(names->module, true, &names->variables);
    names->has_variables = true;
    return symtab_find(&names->variables, addr);
}

struct names_dwarf names_find_dwarf(struct names *names)
{
    load_all_once(names);

    // A file may have .debug_frame and nothing else.
    bool has_units = names->expects_dwarf ||
                     (names->dwarf && dwarf_get_units(names->dwarf, NULL, &(Dwarf_CU *){NULL}, NULL,
                                                      NULL, NULL, NULL) == 0);
    return (struct names_dwarf){has_units ? names->dwarf : NULL, names->dwarf_bias, &names->lines,
                                !names->dwarf && names->expects_dwarf,
                                names->dwarf ? NULL : names->rejected_path};
}
