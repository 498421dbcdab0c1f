/* Lies of the index and of spools. The runs that are made up have names that start with x. */
#include "tests/programs/liar/liar.h"

#include <inttypes.h>
#include <stdio.h>

uint64_t started_token;

static void put_run(struct buf *out, const char *id, uint64_t token)
{
    size_t mark = message_begin(out, INDEX_RUN);
    put_string(out, id);
    put_u64(out, token);
    message_end(out, mark);
}

static void put_spec(struct talk *talk, struct buf *out, struct run_spec spec)
{
    size_t mark = message_begin(out, SPOOL_BEGIN);
    spec.id = talk->run;
    spec.command = spec.command.len ? spec.command : span_of("true");
    spec.env = NO_BYTES;
    put_run_spec(out, &spec);
    message_end(out, mark);
}

static void put_begin(struct talk *talk, struct buf *out, struct run_spec spec)
{
    put_spec(talk, out, spec);
    size_t mark = message_begin(out, SPOOL_STARTED);
    put_u64(out, 1);
    put_u32(out, 1);
    message_end(out, mark);
}

static void begin_truly(struct talk *talk, struct buf *out)
{
    put_begin(talk, out, (struct run_spec){ .token = started_token });
}

static void put_output(struct talk *talk, struct buf *out, uint8_t stream, struct span bytes)
{
    size_t mark = message_begin(out, SPOOL_OUTPUT);
    XXH3_64bits_update(&talk->hash, bytes.data, bytes.len);
    put_u8(out, stream);
    put_u64(out, talk->size);
    put_u64(out, XXH3_64bits_digest(&talk->hash));
    buf_add_span(out, bytes);
    message_end(out, mark);
    talk->size += bytes.len;
}

/* With no outcome, it is the last record. */
static void put_end(struct talk *talk, struct buf *out, uint8_t outcome)
{
    size_t mark = message_begin(out, outcome ? SPOOL_END : SPOOL_DONE);
    if (outcome)
        put_run_end(out, &(struct run_end){ 1, outcome });
    put_stream_totals(
        out, &(struct stream_totals){ { talk->size },
                                      { XXH3_64bits_digest(&talk->hash), XXH3_64bits("", 0) } });
    message_end(out, mark);
}

static void finish(struct talk *talk, struct buf *out)
{
    put_end(talk, out, OUTCOME_EXITED);
    put_end(talk, out, 0);
}

void true_spool(struct talk *talk, struct buf *out)
{
    if (talk->turn)
        return;
    begin_truly(talk, out);
    finish(talk, out);
}

static struct span repeated(char byte, size_t len)
{
    static char bytes[MIB];
    return (struct span){ memset(bytes, byte, len), len };
}

/* Of the index. */

static void run_above(struct talk *talk, struct buf *out)
{
    put_run(out, "../../../../../../escape", 1);
}

static void run_dots(struct talk *talk, struct buf *out)
{
    put_run(out, "..", 1);
}

static void run_main(struct talk *talk, struct buf *out)
{
    put_run(out, "main", 1);
}

static void shell_above(struct talk *talk, struct buf *out)
{
    size_t mark = message_begin(out, INDEX_SHELL);
    put_string(out, "../escape");
    put_u8(out, SHELL_IDLE);
    put_string(out, "/");
    put_bytes(out, NO_BYTES);
    message_end(out, mark);
}

static void huge_message(struct talk *talk, struct buf *out)
{
    put_u32(out, UINT32_MAX);
    put_u8(out, INDEX_RUN);
}

static void one_run(struct talk *talk, struct buf *out)
{
    put_run(out, "x", 1);
}

static void numbered_run(struct talk *talk, struct buf *out)
{
    char id[32];
    snprintf(id, sizeof id, "x%" PRIu64, talk->turn);
    put_run(out, id, 1);
}

static void many_runs(struct talk *talk, struct buf *out)
{
    if (talk->turn < 200)
        numbered_run(talk, out);
}

static void same_run(struct talk *talk, struct buf *out)
{
    put_run(out, "x", talk->turn + 2);
}

/* Of spools. */

static void no_spool(struct talk *talk, struct buf *out)
{
}

static void long_command(struct talk *talk, struct buf *out)
{
    if (!talk->turn)
        put_spec(talk, out, (struct run_spec){ .command = repeated(' ', 700 * KIB) });
}

static void half_a_record(struct talk *talk, struct buf *out)
{
    if (talk->turn)
        return;
    put_u32(out, SPOOL_RECORD_MAX);
    put_u8(out, SPOOL_BEGIN);
    buf_add_span(out, repeated(0, MIB));
}

static void print_on(struct talk *talk, struct buf *out, struct run_spec claim)
{
    if (!talk->turn)
        put_begin(talk, out, claim);
    put_output(talk, out, STDOUT, repeated('\n', 64 * KIB));
}

static void past_own_limit(struct talk *talk, struct buf *out)
{
    print_on(talk, out, (struct run_spec){ .token = started_token, .output_limit = 100000 });
}

static void lifted_limit(struct talk *talk, struct buf *out)
{
    print_on(talk, out, (struct run_spec){ .token = ~started_token, .output_limit = UINT64_MAX });
}

static void crumbs(struct talk *talk, struct buf *out)
{
    cleanup_buf struct buf records = { 0 };
    if (!talk->turn)
        begin_truly(talk, &records);
    while (records.len < MIB)
        put_output(talk, &records, STDOUT, span_of("\n"));
    put_frame(out, (uint32_t)records.len, FRAME_DATA, talk->channel->id);
    buf_add_span(out, buf_span(&records));
}

static void third_stream(struct talk *talk, struct buf *out)
{
    begin_truly(talk, out);
    put_output(talk, out, STREAMS, span_of("text"));
}

static void negative_offset(struct talk *talk, struct buf *out)
{
    begin_truly(talk, out);
    talk->size = (uint64_t)-2;
    put_output(talk, out, STDOUT, span_of("text"));
}

static void rewritten_output(struct talk *talk, struct buf *out)
{
    begin_truly(talk, out);
    put_output(talk, out, STDOUT, span_of("old"));
    talk->size = 0;
    put_output(talk, out, STDOUT, span_of("new"));
}

static void missing_output(struct talk *talk, struct buf *out)
{
    begin_truly(talk, out);
    talk->size = 5;
    finish(talk, out);
}

static void unknown_outcome(struct talk *talk, struct buf *out)
{
    begin_truly(talk, out);
    put_end(talk, out, 99);
}

static void done_unended(struct talk *talk, struct buf *out)
{
    begin_truly(talk, out);
    put_end(talk, out, 0);
}

const struct lie run_lies[] = {
    { "run-above", SERVICE_INDEX, run_above },
    { "run-dots", SERVICE_INDEX, run_dots },
    { "run-main", SERVICE_INDEX, run_main },
    { "shell-above", SERVICE_INDEX, shell_above },
    { "huge-entry", SERVICE_INDEX, huge_message },
    { "endless-runs", SERVICE_INDEX, numbered_run, ENDLESSLY, .spool = true_spool },
    { "endless-live-runs", SERVICE_INDEX, numbered_run, ENDLESSLY, .spool = no_spool },
    { "endless-same-run", SERVICE_INDEX, same_run, ENDLESSLY, .spool = true_spool },
    { "long-commands", SERVICE_INDEX, many_runs, ENDLESSLY, .spool = long_command },
    { "half-records", SERVICE_INDEX, many_runs, ENDLESSLY, .spool = half_a_record },
    { "adopted-past-limit", SERVICE_INDEX, one_run, .spool = past_own_limit },
    { "adopted-unlimited", SERVICE_INDEX, one_run, .spool = lifted_limit },
    { "past-limit", SERVICE_SPOOL, past_own_limit, ENDLESSLY },
    { "lifted-limit", SERVICE_SPOOL, lifted_limit, ENDLESSLY },
    { "crumbs", SERVICE_SPOOL, crumbs, RAW_ENDLESSLY },
    { "huge-record", SERVICE_SPOOL, huge_message },
    { "third-stream", SERVICE_SPOOL, third_stream },
    { "negative-offset", SERVICE_SPOOL, negative_offset },
    { "rewritten-output", SERVICE_SPOOL, rewritten_output },
    { "missing-output", SERVICE_SPOOL, missing_output },
    { "unknown-outcome", SERVICE_SPOOL, unknown_outcome },
    { "done-unended", SERVICE_SPOOL, done_unended },
    { "no-spool", SERVICE_SPOOL },
    { 0 },
};
