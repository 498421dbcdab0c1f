#include "common/protocol.h"

void put_run_spec(struct buf *out, const struct run_spec *spec)
{
    put_string(out, spec->id);
    put_u64(out, spec->token);
    put_u32(out, spec->flags);
    put_bytes(out, spec->command);
    put_bytes(out, spec->env);
    put_string(out, spec->cwd);
    put_string(out, spec->shell);
    put_u64(out, spec->timeout_ms);
    put_u64(out, spec->output_limit);
    put_u32(out, spec->rows);
    put_u32(out, spec->columns);
    put_string(out, spec->user);
}

void get_run_spec(struct reader *in, struct run_spec *spec)
{
    spec->id = get_string(in);
    spec->token = get_u64(in);
    spec->flags = get_u32(in);
    spec->command = get_bytes(in);
    spec->env = get_bytes(in);
    spec->cwd = get_string(in);
    spec->shell = get_string(in);
    spec->timeout_ms = get_u64(in);
    spec->output_limit = get_u64(in);
    spec->rows = get_u32(in);
    spec->columns = get_u32(in);
    spec->user = in->rest.len ? get_string(in) : "";
}

void put_run_end(struct buf *out, const struct run_end *end)
{
    put_u64(out, (uint64_t)end->time);
    put_u8(out, end->outcome);
    put_u8(out, end->exit);
    put_u8(out, end->signal);
    put_string(out, end->reason);
    put_u64(out, end->user_us);
    put_u64(out, end->system_us);
    put_u64(out, end->peak_bytes);
    put_u32(out, end->processes_left);
}

void get_run_end(struct reader *in, struct run_end *end)
{
    end->time = (int64_t)get_u64(in);
    end->outcome = get_u8(in);
    end->exit = get_u8(in);
    end->signal = get_u8(in);
    end->reason = get_string(in);
    end->user_us = get_u64(in);
    end->system_us = get_u64(in);
    end->peak_bytes = get_u64(in);
    end->processes_left = get_u32(in);
    if (end->outcome < OUTCOME_EXITED || end->outcome > OUTCOME_LOST)
        in->bad = true;
}

void put_stream_totals(struct buf *out, const struct stream_totals *totals)
{
    for (int stream = 0; stream < STREAMS; stream++) {
        put_u64(out, totals->size[stream]);
        put_u64(out, totals->hash[stream]);
    }
}

void get_stream_totals(struct reader *in, struct stream_totals *totals)
{
    for (int stream = 0; stream < STREAMS; stream++) {
        totals->size[stream] = get_u64(in);
        totals->hash[stream] = get_u64(in);
    }
}

const char *list_next(struct span *list)
{
    size_t len = list->len ? strnlen(list->data, list->len) : 0;
    if (len == list->len)
        return NULL;
    const char *text = list->data;
    *list = span_after(*list, len + 1);
    return text;
}

void list_add(struct buf *list, const char *text)
{
    buf_add(list, text, strlen(text) + 1);
}
