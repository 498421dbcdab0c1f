/* SCAFFOLD */
#include "fs/workspace/workspace.h"
#define WEAK __attribute__((weak))
WEAK void workspace_lookup_root(struct sandbox *s, enum view v, const char *c,
                                struct fuse_entry_param *e)
{
}
WEAK void workspace_drop_checkpoint(struct sandbox *sandbox, const char *checkpoint)
{
}
WEAK int workspace_prepare(struct error *err)
{
    return 0;
}
WEAK void workspace_negotiate(struct fuse_conn_info *conn)
{
}
WEAK void workspace_finish(void)
{
}
static void now(struct sandbox *s, struct op *op)
{
    op_finish(op, NULL);
}
static void nothing(struct sandbox *s)
{
}
WEAK const struct cache_hooks workspace_hooks = { now, now, nothing };
WEAK json_t *workspace_stats(void)
{
    return json_object();
}
