#include "cli/source.h"

#include <string.h>
#include <unistd.h>

#include "cli/message.h"
#include "image/core.h"

struct error *source_add_core(void *field, const char *value)
{
    struct source_settings *settings = field;
    if (settings->core_path)
        return error_new(ERR_USAGE, "name only one core; '%s' is a second", value);
    if (*value && !value[strspn(value, "0123456789")] && access(value, F_OK) != 0)
        return error_new(ERR_USAGE, "there is no file '%s'; for a process, use -p %s", value,
                         value);
    settings->core_path = value;
    return NULL;
}

struct error *source_check(const struct source_settings *settings)
{
    if (!settings->pid == !settings->core_path)
        return error_new(ERR_USAGE, "name either a core, or a process with -p PID");
    if (settings->pid && (settings->sysroot || settings->exe))
        return error_new(ERR_USAGE,
                         "--sysroot and --exe are for a core; a process has its own files");
    return NULL;
}

void source_announce_freeze(const struct process *process, const char *reason)
{
    message(
        "warning: %s (PID %d) stays frozen while it is read, because a copy-on-write twin is not "
        "safe here: %s",
        process->name, process->pid, reason);
}

struct error *source_open(const struct source_settings *settings, enum live_contents contents,
                          bool needs_modules, struct source *source)
{
    if (settings->pid) {
        TRY(process_open(settings->pid, &source->process));
        return live_open(source->process,
                         &(struct live_options){contents, settings->freeze, source_announce_freeze},
                         &source->image);
    }
    TRY(locator_init(&source->locator, settings->sysroot, settings->exe));
    TRY(core_open(settings->core_path, &source->image));
    if (needs_modules && !source->image->foreign)
        core_find_modules(source->image, &source->locator);
    return NULL;
}

void source_warn(struct source *source)
{
    while (source->warnings_shown < source->image->warnings.count)
        message("warning: %s", source->image->warnings.items[source->warnings_shown++]);
}

struct error *source_finish(struct source *source)
{
    struct error *err = image_finish(source->image);
    source_warn(source);
    return err;
}

void source_close(struct source *source)
{
    image_close(source->image);
    process_close(source->process);
    locator_free(&source->locator);
}
