#include "providers/sandbox/environment.h"

#include "providers/sandbox/helper.h"

void environment_list(const struct options *options, struct buf *list)
{
    for_each_option (option, options)
        if (after_prefix(option->key, "env."))
            buf_printf(list, "%s=%s%c", after_prefix(option->key, "env."), option->text, '\0');
}

void environment_check(struct sandbox *sandbox, const struct options *changes, struct op *op)
{
    cleanup_buf struct buf list = { 0 };
    environment_list(changes, &list);
    if (list.len)
        helper_require(sandbox, FEATURE_SETS_VARIABLES, op);
    else
        op_finish(op, NULL);
}

void environment_change(struct sandbox *sandbox, const struct options *changes, struct op *op)
{
    cleanup_buf struct buf list = { 0 };
    cleanup_buf struct buf args = { 0 };
    environment_list(changes, &list);
    put_bytes(&args, buf_span(&list));
    if (list.len)
        link_call(sandbox->link, SERVICE_VARIABLES, buf_span(&args), op);
    else
        op_finish(op, NULL);
}
