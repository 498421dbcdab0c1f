/* The core's rules about remote sandboxes, against a driver that does what each case tells it. */
#include "common/file.h"
#include "journal/state.h"
#include "providers/manage/ensure.h"
#include "providers/manage/parts.h"
#include "providers/sandbox/options.h"

#include <criterion/criterion.h>

enum {
    LEASE_MS = 400
};

static char state[] = "/tmp/sbxfs-remote.XXXXXX";
static struct buf calls;
static const char *server = "first";
static int misses, snapshot_failure, renewals;

static void note(struct job *job, const char *verb, int failure)
{
    buf_printf(&calls, "%s%s", calls.len ? " " : "", verb);
    job_done(job, failure ? ERROR(failure, "no") : NULL);
}

static void never_answered(struct job *job)
{
    cr_assert_eq(sandbox_create_is_sent(job->sandbox, &(struct error){ 0 }), 0);
    note(job, "create", ETIMEDOUT);
}

static void destroy(struct job *job)
{
    note(job, "destroy", misses-- > 0 ? ENODEV : 0);
}

static void stop(struct job *job)
{
    note(job, "stop", 0);
}

static void start(struct job *job)
{
    note(job, "start", 0);
}

static void snapshot(struct job *job)
{
    note(job, "snapshot", snapshot_failure);
}

static void connect_refused(struct job *job)
{
    note(job, "connect", EACCES);
}

static void renew(struct job *job)
{
    renewals++;
    sandbox_report(job->sandbox, &(struct sandbox_report){ SB_RUNNING, .expires_at = job->until });
    job_done(job, NULL);
}

static char *home(const struct provider *provider, const struct sandbox *sandbox)
{
    return xstrdup(server);
}

static struct driver driver = {
    .name = "told",
    .enforces = TAKES_CPUS | TAKES_MEMORY | TAKES_NETWORK,
    .options = (const struct option_def[]){ { "pull", .usual = "missing" }, { 0 } },
    .home = home,
    .create = never_answered,
    .connect = connect_refused,
    .destroy = destroy,
    .stop = stop,
    .start = start,
    .snapshot = snapshot,
    .renew = renew,
    .lease_ms = LEASE_MS,
};

static void set_up(void)
{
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

TestSuite(remote, .init = set_up, .fini = tear_down);

static int outcome;

static void note_outcome(void *context, const struct error *err, struct span result)
{
    outcome = err ? err->code : 0;
}

static struct op *expect(void)
{
    outcome = -1;
    buf_clear(&calls);
    return op_then(note_outcome, NULL);
}

static int await(void)
{
    while (outcome < 0)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
    return outcome;
}

static int carry_out(struct sandbox *sandbox, enum verb verb)
{
    lifecycle_order(sandbox, &(struct order){ verb, .name = "n" }, expect());
    return await();
}

static int ensure(char *option, bool replaces)
{
    cleanup_options struct options wanted = { 0 };
    struct error err;
    cr_assert_eq(sandbox_options_parse(providers, (char *[]){ option, NULL }, &wanted, &err), 0);
    sandbox_ensure(providers, "s", &wanted, replaces, expect());
    return await();
}

static struct sandbox *reported(const struct sandbox_report *report)
{
    struct sandbox *sandbox = provider_saw(providers, "s", "id");
    cr_assert_eq(sandbox_save(sandbox, &(struct error){ 0 }), 0);
    sandbox_report(sandbox, report);
    return sandbox;
}

Test(remote, another_server_is_not_asked_and_not_believed)
{
    struct sandbox *sandbox = reported(&(struct sandbox_report){ SB_RUNNING });
    server = "second";
    cr_expect_null(provider_saw(providers, "s", "a namesake's"));
    cr_expect_eq(carry_out(sandbox, VERB_DESTROY), EHOSTUNREACH);
    cr_expect_str_eq(buf_string(&calls), "");
    server = "first";
    cr_expect_eq(carry_out(sandbox, VERB_DESTROY), 0);
}

Test(remote, a_sandbox_that_appears_after_its_create_failed_is_deleted)
{
    provider_set_create_doubt_ms(providers, 60000);
    misses = 2;
    cr_assert(lifecycle_create(providers, "s", &(struct options){ 0 }, NULL, expect(),
                               &(struct error){ 0 }));
    cr_expect_eq(await(), ETIMEDOUT);
    cr_expect_str_eq(buf_string(&calls), "create destroy destroy destroy");
}

Test(remote, the_watch_for_it_ends)
{
    provider_set_create_doubt_ms(providers, 1);
    misses = INT_MAX;
    cr_assert(lifecycle_create(providers, "s", &(struct options){ 0 }, NULL, expect(),
                               &(struct error){ 0 }));
    cr_expect_eq(await(), ETIMEDOUT);
    cr_expect_null(sandbox_find(providers, "s"));
}

Test(remote, a_copy_that_needs_a_stop_leaves_it_running)
{
    static const struct {
        enum copying copying;
        int failure;
        const char *calls;
    } cases[] = {
        { COPY_NEEDS_IT_STOPPED, 0, "stop snapshot start" },
        { COPY_NEEDS_IT_STOPPED, EDQUOT, "stop snapshot start" },
        { COPY_STOPS_IT, 0, "snapshot start" },
        { COPY_STOPS_IT, EDQUOT, "snapshot start" },
    };
    struct sandbox *sandbox = reported(&(struct sandbox_report){ SB_RUNNING });
    for_each_row (row, cases) {
        driver.copying = row->copying;
        snapshot_failure = row->failure;
        cr_expect_eq(carry_out(sandbox, VERB_SNAPSHOT), row->failure);
        cr_expect_str_eq(buf_string(&calls), row->calls);
        cr_expect_eq(sandbox_state(sandbox), SB_RUNNING);
    }
}

/* The loop ends when nothing is left to wait for, which here is when the lease has run out. */
Test(remote, an_expiry_is_renewed_only_while_the_sandbox_is_used)
{
    struct sandbox_report report = { SB_RUNNING, .expires_at = realtime_ns() + 100000000 };
    struct sandbox *sandbox = reported(&report);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    cr_expect_eq(renewals, 0);

    sandbox_use(sandbox);
    while (renewals < 3)
        cr_assert(uv_run(uv_default_loop(), UV_RUN_ONCE));
    sandbox_unuse(sandbox);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    cr_expect_leq(renewals, 4);
}

/* An ensure that has nothing to change goes on to the helper, whose refusal is the sign of that. */
Test(remote, ensure_knows_a_value_however_it_is_spelt)
{
    static char *const same[] = { "memory=0.5G", "cpus=0.25", "network=NONE", "pull=missing" };
    static char *const other[] = { "memory=1G", "cpus=1", "network=host", "pull=always" };
    reported(
        &(struct sandbox_report){ SB_RUNNING, .limits = { 250, 512 * MIB, .network = "none" } });
    for_each_row (option, same) {
        cr_expect_eq(ensure(*option, true), EACCES, "%s", *option);
        cr_expect_null(strstr(buf_string(&calls), "create"), "%s", *option);
    }
    for_each_row (option, other)
        cr_expect_eq(ensure(*option, false), EEXIST, "%s", *option);
}

Test(remote, ensure_deletes_no_failed_sandbox_unasked)
{
    reported(&(struct sandbox_report){ SB_FAILED });
    cr_expect_eq(ensure(NULL, false), EEXIST);
    cr_expect_str_eq(buf_string(&calls), "");
    reported(&(struct sandbox_report){ SB_FAILED, .can_restart = true });
    ensure(NULL, false);
    cr_expect_str_eq(buf_string(&calls), "start connect");
}

Test(remote, a_key_goes_only_to_its_own_origin)
{
    static const struct {
        const char *url;
        bool may;
    } cases[] = {
        { "https://api.example.org/v2/", true },
        { " HTTPS://API.example.org:443", true },
        { "http://api.example.org", false },
        { "https://api.example.org:8443", false },
        { "https://api.example.org.example.net", false },
        { "https://api.example.org@example.net", false },
        { "https://example.net/api.example.org", false },
        { "", false },
    };
    for_each_row (row, cases)
        cr_expect_eq(key_may_go_to(row->url, "https://api.example.org/v1"), row->may, "%s",
                     row->url);
    cr_expect_not(key_may_go_to("", ""));
}
