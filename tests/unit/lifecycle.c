/* Every cell of the state table, against a driver that notes what it is asked. */
#include "providers/sandbox/lifecycle.h"
#include "common/file.h"
#include "journal/state.h"
#include "providers/manage/parts.h"

#include <criterion/criterion.h>

static struct buf calls;
static int driver_failure;
static char state[] = "/tmp/sbxfs-lifecycle.XXXXXX";

#define NOTED(verb)                                                                                \
    static void note_##verb(struct job *job)                                                       \
    {                                                                                              \
        buf_printf(&calls, "%s%s", calls.len ? " " : "", #verb);                                   \
        job->sandbox->main_token = 1; /* so that a copy is not greeted */                          \
        job_done(job, driver_failure ? ERROR(driver_failure, "no") : NULL);                        \
    }

NOTED(start)
NOTED(stop)
NOTED(pause)
NOTED(resume)
NOTED(set)
NOTED(snapshot)
NOTED(fork)
NOTED(own)
NOTED(destroy)

static void set_up(void)
{
    static const struct driver driver = {
        .name = "noted",
        .start = note_start,
        .stop = note_stop,
        .pause = note_pause,
        .resume = note_resume,
        .set = note_set,
        .snapshot = note_snapshot,
        .fork = note_fork,
        .destroy = note_destroy,
    };
    struct error err;
    cr_assert(mkdtemp(state));
    cr_assert_eq(state_open(state, &err), 0, "%s", err.text);
    parts_register();
    link_timeout_ms = destroy_timeout_ms = 60000;
    provider_add("p", &driver)->is_open = true;
}

static void tear_down(void)
{
    providers_stop();
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    remove_tree(AT_FDCWD, state);
}

TestSuite(states, .init = set_up, .fini = tear_down);

static struct sandbox *sandbox_in(enum sandbox_state wanted)
{
    static int count;
    cleanup_free char *name = xasprintf("s%d", count++);
    buf_clear(&calls);
    return sandbox_ref(sandbox_add(providers, name, name, wanted));
}

static void note_result(void *code, const struct error *err, struct span result)
{
    *(int *)code = err ? err->code : 0;
}

static void await(const int *code)
{
    while (*code < 0)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
}

static int carry_out(struct sandbox *sandbox, struct order order)
{
    static const struct driver_verb own = { "own", .run = note_own };
    cleanup_free char *copy = xasprintf("%s-copy", sandbox->name);
    struct error err;
    int code = -1;
    if (order.verb == VERB_USE)
        return lifecycle_reach(sandbox, &err) > 0 ? 0 : err.code;
    order.name = copy;
    order.copies = 1;
    order.words = &(struct words){ (char *[]){ copy, NULL }, 1 };
    order.own = &own;
    order.changes = &(struct options){ 0 };
    lifecycle_order(sandbox, &order, op_then(note_result, &code));
    await(&code);
    return code;
}

/* For each verb in order: the driver's calls, then after '>' the new state; or the refusal. */
#define EVERY(text) text, text, text, text, text, text, text, text
#define ANY_TIME "set", "snapshot", "fork", "own", "destroy>gone"

static const char *const expected[SB_STATES][VERBS] = {
    [SB_RUNNING] = { "", "stop>stopped", "pause>paused", "", ANY_TIME, "" },
    [SB_STANDBY] = { "", "stop>stopped", "pause>paused", "", ANY_TIME, "" },
    [SB_PAUSED] = { "resume>running", "resume stop>stopped", "", "resume>running", ANY_TIME,
                    "EHOSTDOWN" },
    [SB_STOPPED] = { "start>running", "", "EHOSTDOWN", "EHOSTDOWN", ANY_TIME, "EHOSTDOWN" },
    [SB_CREATING] = { EVERY("EHOSTDOWN"), "destroy>gone", "EHOSTDOWN" },
    [SB_FAILED] = { EVERY("EHOSTDOWN"), "destroy>gone", "EHOSTDOWN" },
    [SB_DESTROYING] = { EVERY("ENODEV"), "destroy>gone", "ENODEV" },
    [SB_UNCONFIRMED] = { EVERY("ENODEV"), "destroy>gone", "ENODEV" },
    [SB_GONE] = { EVERY("ENODEV"), "destroy", "ENODEV" },
};

static const char *outcome(struct sandbox *sandbox, struct order order)
{
    enum sandbox_state before = sandbox->state;
    int code = carry_out(sandbox, order);
    if (code)
        buf_printf(&calls, "%s%s", calls.len ? " " : "", strerrorname_np(code));
    if (sandbox->state != before)
        buf_printf(&calls, ">%s", sandbox_status(sandbox));
    cr_assert_eq(sandbox->is_listed, order.verb != VERB_DESTROY || code);
    sandbox_unref(sandbox);
    return buf_string(&calls);
}

Test(states, every_cell)
{
    for (int from = 0; from < SB_STATES; from++) {
        for (int verb = 0; verb < VERBS; verb++) {
            const char *seen = outcome(sandbox_in(from), (struct order){ verb });
            cr_expect_str_eq(seen, expected[from][verb], "verb %d when %s gave '%s'", verb,
                             sandbox_state_names[from], seen);
        }
    }
}

Test(states, a_refusal_changes_no_state)
{
    driver_failure = EREMOTEIO;
    for (int from = SB_RUNNING; from <= SB_STANDBY; from++)
        for (int verb = 0; verb <= VERB_DESTROY; verb++)
            cr_expect_null(strchr(outcome(sandbox_in(from), (struct order){ verb }), '>'));
}

Test(states, the_results_of_a_destroy_differ)
{
    static const struct {
        int failure;
        bool force;
        const char *seen;
    } cases[] = {
        { ENODEV, false, "destroy>gone" },
        { EHOSTUNREACH, false, "destroy EHOSTUNREACH" },
        { EHOSTUNREACH, true, "destroy EHOSTUNREACH>unconfirmed" },
        { EACCES, true, "destroy EACCES" },
        { ETIMEDOUT, false, "destroy ETIMEDOUT>unconfirmed" },
        { ETIMEDOUT, true, "destroy ETIMEDOUT>unconfirmed" },
    };
    for_each_row (row, cases) {
        driver_failure = row->failure;
        struct sandbox *sandbox = sandbox_in(SB_RUNNING);
        struct sandbox *kept = sandbox_ref(sandbox);
        const char *seen = outcome(sandbox, (struct order){ VERB_DESTROY, row->force });
        cr_expect_str_eq(seen, row->seen);
        timer_stop(&kept->retry); /* or it would call the driver during the next case */
        sandbox_unref(kept);
    }
}

Test(states, a_repeated_verb_joins_and_another_waits)
{
    static const enum verb verbs[] = { VERB_STOP, VERB_STOP, VERB_START, VERB_START };
    struct sandbox *sandbox = sandbox_in(SB_RUNNING);
    int codes[] = { -1, -1, -1, -1 };
    for (size_t i = 0; i < ARRAY_LEN(verbs); i++)
        lifecycle_order(sandbox, &(struct order){ verbs[i] }, op_then(note_result, &codes[i]));
    for_each_row (code, codes) {
        await(code);
        cr_expect_eq(*code, 0);
    }
    cr_expect_str_eq(buf_string(&calls), "stop start");
    sandbox_unref(sandbox);
}
