/*
 * The input as a sandbox's record and as a run's. It is reported as damaged, or it loads, with the
 * exit status that it holds, and is then saved as a record that loads to the same.
 */
#include "providers/sandbox/records.h"
#include "common/file.h"
#include "common/log.h"
#include "journal/state.h"
#include "providers/checkpoints/internal.h"
#include "providers/runs/announce.h"
#include "providers/runs/info.h"
#include "providers/runs/quota.h"
#include "providers/runs/record.h"
#include "providers/runs/roster.h"
#include "providers/runs/transient.h"
#include "providers/sandbox/journal.h"
#include "providers/sandbox/part.h"
#include "tests/fuzz/fuzz.h"

#define SANDBOX_RECORD "records/p/s/sandbox.json"
#define RUN_RECORD "records/p/s/runs/1.json"

const char *const sandbox_state_names[SB_STATES] = { "a", "b", "c", "d", "e", "f", "g", "h", "i" };
const char *const outcome_names[] = { "", "exited", "killed", "timed-out", "failed", "lost" };
struct error mount_error;

static const struct driver driver = { "d", .options = (const struct option_def[]){ { 0 } } };
static struct provider the_provider = { "p", &driver };
static struct sandbox the_sandbox;
static struct run the_run;
static struct buf written;
static const struct sandbox_part checkpoint_list = { .load = list_load, .save = list_save };
const struct sandbox_part *sandbox_parts[PARTS_MAX + 1] = { &checkpoint_list };
static int scratch = -1, reports;

struct sandbox *sandbox_add(struct provider *provider, const char *name, const char *native_name,
                            enum sandbox_state state)
{
    the_sandbox.native_name = xstrdup(native_name);
    the_sandbox.state = state;
    the_sandbox.memo = json_object();
    the_sandbox.facts = json_object();
    the_sandbox.is_listed = true;
    return &the_sandbox;
}

struct run *run_add(struct sandbox *sandbox, const char *id, struct error *err)
{
    the_run.is_listed = true;
    return &the_run;
}

void sandbox_set_error(struct sandbox *sandbox, const struct error *err)
{
    check_error(err);
}

void provider_set_error(struct provider *provider, const struct error *err)
{
    check_error(err);
    reports++;
}

void event_of_mount(const char *type, json_t *details)
{
    check_error(&mount_error);
    json_decref(details);
    reports++;
}

/* clang-format off */
int state_dir(void) { return scratch; }
bool state_is_copy_of(const char *path) { return false; }
const char *state_path(void) { return "state"; }
struct buf *step_replace(const char *path) { buf_clear(&written); return &written; }
int step_commit(struct error *err) { return error_set(err, EROFS, "nothing is written"); }
int journal_commit(struct journal *journal, struct error *err) { return 0; }
int journal_discard(const char *dir, struct error *err) { return 0; }
struct journal *sandbox_journal(struct sandbox *sandbox, struct error *err) { static struct journal one; return &one; }
struct roster *roster_of(struct sandbox *sandbox) { static struct roster roster; return &roster; }
const char *sandbox_status(const struct sandbox *sandbox) { return ""; }
void run_resume(struct run *run, enum run_phase phase) { run->phase = phase; }
void timer_start(struct timer *timer, uint64_t ms, void (*fire)(struct timer *)) {}
void step_forget(void) {}
void step_require(bool must_fit) {}
unsigned step_missed(void) { return 0; }
bool step_was_refused(void) { return false; }
unsigned announcement_due(const struct run *run, enum announcement which) { return 0; }
void announcement_add(struct run *run, enum announcement which, unsigned files) {}
void run_set_error(struct run *run, const struct error *err) {}
void transient_remove_if_over(struct run *run) {}
void run_weigh(struct run *run) {}
void roster_weigh_archives(struct sandbox *sandbox) {}
void log_line(const char *format, ...) {}
/* clang-format on */

static void put_record(const char *path, struct span text)
{
    close_at(&scratch);
    scratch = open(empty_dir(), O_RDONLY | O_DIRECTORY);
    check(make_dirs(scratch, "records/p/s/runs", 0700) == 0 &&
          swap_file(scratch, path, text, 0600) == 0);
    the_sandbox = (struct sandbox){ .provider = &the_provider, .name = "s", .path = "p/s" };
    the_run = (struct run){ &the_sandbox, "1" };
    reports = 0;
}

static void copy_sandbox(struct span text)
{
    put_record(SANDBOX_RECORD, text);
    sandboxes_load(&the_provider);
    check(reports == !the_sandbox.is_listed);
    sandbox_save(&the_sandbox, &(struct error){ 0 });
    check(!written.len == !the_sandbox.is_listed);
    for (const struct listed_checkpoint *each = checkpoints_first(&the_sandbox); each;
         each = each->hh.next)
        check(check_checkpoint_name(each->name, &(struct error){ 0 }) == 0);
    json_decref(the_sandbox.memo);
    json_decref(the_sandbox.facts);
    json_decref(the_sandbox.isolation);
    options_free(&the_sandbox.options);
    list_free(checkpoints_of(&the_sandbox));
    free(the_sandbox.checkpoints);
    free(the_sandbox.native_name);
    free(the_sandbox.workspace);
    free(the_sandbox.id);
}

static void copy_run(struct span text)
{
    put_record(RUN_RECORD, text);
    roster_load(&the_sandbox);
    check(reports == !the_run.is_listed);
    json_auto_t *record = json_loadb(text.data, text.len, 0, NULL);
    const json_t *end = json_object_get(record, "end");
    if (the_run.end.outcome)
        check(the_run.end.exit == dig_number(end, "exit", 0) &&
              the_run.end.signal == dig_number(end, "signal", 0));
    run_commit(&the_run, &(struct error){ 0 });
    for_each_row (draft, the_run.draft)
        buf_free(draft);
    buf_free(&the_run.env_names);
    free((char *)the_run.end.reason);
}

static void check_copies(void (*copy)(struct span), struct span input)
{
    copy(input);
    cleanup_buf struct buf first = written;
    written = (struct buf){ 0 };
    if (first.len)
        copy(buf_span(&first));
    check_same(buf_span(&first), buf_span(&written));
    buf_free(&written);
}

void fuzz(struct span input)
{
    check_copies(memmem(input.data, input.len, "phase", 5) ? copy_run : copy_sandbox, input);

    cleanup_buf struct buf bytes = { 0 };
    json_auto_t *exact = json_from_bytes(input), *readable = json_from_text(input);
    json_to_bytes(exact, &bytes);
    check(readable);
    check_same(input, buf_span(&bytes));
}

#define SANDBOX(more)                                                                              \
    "{\"format\":1,\"driver\":\"d\",\"native_name\":\"s%FF\",\"state\":\"b\",\"intent\":"          \
    "\"none\"," more "}"
#define RUN(end)                                                                                   \
    "{\"format\":1,\"phase\":\"ended\",\"done\":true,\"end\":{\"outcome\":\"killed\"," end "}}"

void sow(void)
{
    SEED(SANDBOX("\"id\":\"x\",\"reason\":\"why\",\"options\":[\"label.a=b\",\"ttl=1d\"],"
                 "\"workspace\":\"/w\""));
    SEED(SANDBOX(
        "\"memo\":{\"a\":[1.5]},\"facts\":{},\"isolation\":{},\"checkpoints\":[\"a 1 2\"]"));
    SEED(RUN("\"exit\":137,\"signal\":9,\"reason\":\"it was asked\",\"stdout_size\":5"));
    SEED("{\"format\":1,\"phase\":\"new\",\"token\":-7,\"env_names\":\"A\\n\",\"argv\":\"a%00b\"}");
    /* A status that would wrap round to success, and a name that leaves its directory. */
    SEED(RUN("\"exit\":256"));
    SEED(SANDBOX("\"checkpoints\":[\"../a\"]"));
}
