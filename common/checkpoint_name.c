#include "common/checkpoint_name.h"

#include "common/text.h"

int check_checkpoint_name(const char *name, struct error *err)
{
    const char *run = after_prefix(name, RUN_CHECKPOINT_PREFIX);
    if (streq(name, UNDO_CHECKPOINT) || (run && check_name("run", run, err) == 0))
        return 0;
    return check_name("checkpoint", name, err);
}

int check_checkpoint_ref(const char *name, struct error *err)
{
    const char *slash = strchr(name, '/');
    if (!slash || !streq(slash, RUN_END_SUFFIX) || !after_prefix(name, RUN_CHECKPOINT_PREFIX))
        return check_checkpoint_name(name, err);
    cleanup_free char *start = xstrndup(name, (size_t)(slash - name));
    return check_checkpoint_name(start, err);
}
