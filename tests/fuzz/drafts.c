/*
 * A run's `options` and `env`, by the input's first byte. They make the same run however they were
 * saved, and however the writes were cut.
 */
#include "providers/runs/draft.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/saved.h"

static enum draft which;

static void free_run(struct run *run)
{
    for_each_row (draft, run->draft)
        buf_free(draft);
    buf_free(&run->env_names);
    free(run->shell);
}

static void write_and_pack(struct pieces *pieces, struct buf *outcome)
{
    __attribute__((cleanup(free_run))) struct run run = { .id = "1",
                                                          .is_listed = true,
                                                          .origin = ORIGIN_NUMBERED };
    struct error err = { 0 };
    for (struct span piece; !err.code && next_piece(pieces, &piece);)
        draft_write(&run, which, UINT64_MAX, piece, &err);
    if (err.code || draft_pack(&run, outcome, &err) < 0) {
        check_error(&err);
        check(outcome->len == 0);
    }
}

static void pack_whole(struct span text, struct buf *outcome)
{
    struct pieces whole = { text };
    write_and_pack(&whole, outcome);
    free(whole.held);
}

/* A write may refuse only what the start would refuse. */
static void check_not_refused_early(struct span text, struct span packed)
{
    __attribute__((cleanup(free_run))) struct run run = { .id = "1", .origin = ORIGIN_NUMBERED };
    cleanup_buf struct buf unchecked = { 0 };
    buf_add_span(&run.draft[which], text);
    draft_pack(&run, &unchecked, &(struct error){ 0 });
    check_same(packed, buf_span(&unchecked));
}

/* Another mount writes the options of a run from its spec, and they must mean the same. */
static void check_adopted(struct span packed)
{
    __attribute__((cleanup(free_run))) struct run run = { .id = "1", .origin = ORIGIN_NUMBERED };
    struct run_spec spec;
    cleanup_buf struct buf again = { 0 };
    get_run_spec(&(struct reader){ packed }, &spec);
    draft_adopt(&run, &spec);
    check(draft_pack(&run, &again, &(struct error){ 0 }) == 0);
    check_same(packed, buf_span(&again));
}

void fuzz(struct span input)
{
    if (input.len == 0 || input.len > 400)
        return;
    which = input.data[0] % 2 ? DRAFT_ENV : DRAFT_OPTIONS;
    struct span text = span_after(input, 1);
    cleanup_buf struct buf plain = { 0 };
    pack_whole(text, &plain);
    check_not_refused_early(text, buf_span(&plain));
    if (which == DRAFT_OPTIONS && plain.len)
        check_adopted(buf_span(&plain));
    for (enum saving how = 0; how < SAVINGS && is_plain_text(text); how++) {
        cleanup_buf struct buf saved = { 0 }, outcome = { 0 };
        save_as(how, text, &saved);
        pack_whole(buf_span(&saved), &outcome);
        check_same(buf_span(&plain), buf_span(&outcome));
        check_any_cut(buf_span(&saved), write_and_pack);
    }
}

void sow(void)
{
    SEED("0cwd = \"a b\" # why\nTimeout=1h30m\ntty=24x80\n\n; so\nlogin\n");
    SEED("0stdin=PIPE\nshell=work\noutput_limit=2 MiB");
    SEED("1export A='b c'\nB=\"x\\\"y\" # z\nC= d=e\n");
    SEED("1A=b\nc\0D=\0");
    /* In UTF-16, other characters have a byte 10 too. */
    SEED("1\xff\xfe"
         "A\0=\0\"\0\x0a\x4e\x3d\xd8\x0a\xde\"\0");
    SEED("0cwd=\"it's # a\\\\b\" #don't\n");
}
