#include "providers/guest/runs/shell.h"

int shell_submit(struct run *run, struct error *err)
{
    return error_set(err, EOPNOTSUPP, "this helper has no persistent shells");
}

int shell_bequest(const char *name, const char **directory, struct span *exports, struct error *err)
{
    return error_set(err, EOPNOTSUPP, "this helper has no persistent shells");
}

void shell_recount(struct shell *shell)
{
}

void shell_kill(const char *name, uint64_t grace_ms)
{
}

bool shell_has_processes(const char *name, uint64_t last_order)
{
    return false;
}

void put_shells(struct buf *out)
{
}
