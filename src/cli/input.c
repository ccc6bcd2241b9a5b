#include "cli/input.h"

#include <string.h>
#include <unistd.h>

#include "cli/message.h"
#include "image/core.h"

struct error *input_add_core(void *field, const char *value)
{
    struct input_settings *settings = field;
    if (settings->core_path)
        return error_new(ERR_USAGE, "name only one core; '%s' is a second", value);
    if (*value && !value[strspn(value, "0123456789")] && access(value, F_OK) != 0)
        return error_new(ERR_USAGE, "there is no file '%s'; for a process, use -p %s", value,
                         value);
    settings->core_path = value;
    return NULL;
}

struct error *input_check(const struct input_settings *settings)
{
    if (!settings->pid == !settings->core_path)
        return error_new(ERR_USAGE, "name either a core, or a process with -p PID");
    if (settings->pid && (settings->sysroot || settings->exe))
        return error_new(ERR_USAGE,
                         "--sysroot and --exe are for a core; a process has its own files");
    return NULL;
}

void input_announce_freeze(const struct process *process, const char *reason)
{
    message(
        "warning: %s (PID %d) stays frozen while it is read, because a copy-on-write twin is not "
        "safe here: %s",
        process->name, process->pid, reason);
}

struct error *input_open(const struct input_settings *settings, enum live_contents contents,
                         bool needs_modules, struct input *input)
{
    if (settings->pid) {
        TRY(process_open(settings->pid, &input->process));
        return live_open(input->process,
                         &(struct live_options){.contents = contents,
                                                .freeze = settings->freeze,
                                                .before_freeze = input_announce_freeze},
                         &input->image);
    }
    TRY(locator_init(&input->locator, settings->sysroot, settings->exe));
    TRY(core_open(settings->core_path, &input->image));
    if (needs_modules && !input->image->foreign)
        core_find_modules(input->image, &input->locator);
    return NULL;
}

void input_warn(struct input *input)
{
    while (input->warnings_shown < input->image->warnings.count)
        message("warning: %s", input->image->warnings.items[input->warnings_shown++]);
}

struct error *input_finish(struct input *input)
{
    struct error *err = image_finish(input->image);
    input_warn(input);
    return err;
}

void input_close(struct input *input)
{
    image_close(input->image);
    process_close(input->process);
    locator_free(&input->locator);
}
