#include "providers/sandbox/part.h"

#include <assert.h>

const struct sandbox_part *sandbox_parts[PARTS_MAX + 1];

void part_register(const struct sandbox_part *part)
{
    size_t count = 0;
    while (sandbox_parts[count])
        count++;
    assert(count < PARTS_MAX);
    sandbox_parts[count] = part;
}

bool sandbox_is_busy(const struct sandbox *sandbox)
{
    for_each_part (part, is_busy)
        if (part->is_busy(sandbox))
            return true;
    return false;
}

void sandbox_flush(struct sandbox *sandbox, struct op *op)
{
    struct gather *gather = gather_begin(op);
    tell_parts(flush, sandbox, gather_part(gather));
    gather_end(gather);
}

void sandbox_settle(struct sandbox *sandbox, uint64_t run_token, struct op *op)
{
    struct gather *gather = gather_begin(op);
    tell_parts(settle, sandbox, run_token, gather_part(gather));
    gather_end(gather);
}
