/*
 * journal/network. A short connection has one line, written at its close. One that lasts has a line
 * soon after it opens, so that whoever follows the journal sees it, and another at its close.
 */
#include "providers/sandbox/journal.h"

#include "journal/state.h"
#include "providers/gateway/internal.h"

#include <utlist.h>

enum {
    SHORT_MS = 500,
    OPEN_VISITS_MAX = 2048,
    REFUSALS_KEPT = 20,
};

#define NETWORK_JOURNAL "network"

struct open_visit {
    struct sandbox_gateway *gateway;
    uint64_t id;
    json_t *line;
    struct timer delay;
    uint64_t opened; /* the `seq` of its first line, once it has one */
    struct open_visit *prev, *next;
};

int network_journal_make(struct sandbox_gateway *gateway, struct error *err)
{
    const struct journal *journal = sandbox_journal(gateway->sandbox, err);
    if (journal && journal->dir && journal_make_file(journal->dir, NETWORK_JOURNAL) < 0)
        return error_errno(err, "cannot make %s/%s/" NETWORK_JOURNAL, state_path(), journal->dir);
    return journal ? 0 : -1;
}

uint64_t network_journal_bytes(const struct sandbox *sandbox)
{
    bool has_one = sandbox->gateway && sandbox->journal && sandbox->journal->dir;
    return has_one ? journal_file_size(sandbox->journal->dir, NETWORK_JOURNAL) : 0;
}

static void count_refusal(struct sandbox_gateway *gateway, const json_t *line)
{
    gateway->refused++;
    if (!gateway->refusals)
        gateway->refusals = json_array();
    json_int_t count = 1;
    size_t i;
    json_t *earlier;
    json_array_foreach (gateway->refusals, i, earlier) {
        if (!json_equal(dig(earlier, "host"), dig(line, "host")) ||
            !json_equal(dig(earlier, "port"), dig(line, "port")))
            continue;
        count += dig_number(earlier, "count", 0);
        json_array_remove(gateway->refusals, i);
        break;
    }
    json_array_insert_new(gateway->refusals, 0,
                          json_pack("{s:O, s:O, s:I, s:O, s:O*}", "host", dig(line, "host"), "port",
                                    dig(line, "port"), "count", count, "time", dig(line, "time"),
                                    "reason", dig(line, "reason")));
    json_array_remove(gateway->refusals, REFUSALS_KEPT);
}

static void write_line(struct sandbox_gateway *gateway, json_t *line)
{
    const struct journal *journal = gateway->sandbox->journal;
    struct error err;
    if (streq(dig_text(line, "verdict"), VERDICT_REFUSED))
        count_refusal(gateway, line);
    if (!journal || !journal->dir)
        return;
    cleanup_free char *path = xasprintf("%s/" NETWORK_JOURNAL, journal->dir);
    event_add(&gateway->log, path, line);
    if (step_commit(&err) < 0)
        sandbox_set_error(gateway->sandbox, &err);
}

static json_t *text_or_nothing(const char *text)
{
    return *text ? json_from_text(span_of(text)) : NULL;
}

static json_t *line_new(const char *host, uint32_t port, const char *verdict, const char *rule,
                        const char *reason)
{
    return json_pack("{s:i, s:o, s:o?, s:o?, s:s, s:o*, s:o*, s:[]}", "seq", 0, "time",
                     json_time(realtime_ns()), "host", text_or_nothing(host), "port",
                     port ? json_integer(port) : NULL, "verdict", verdict, "rule",
                     text_or_nothing(rule), "reason", text_or_nothing(reason), "secrets");
}

void network_journal_refuse(struct sandbox_gateway *gateway, const char *verdict,
                            const struct error *why)
{
    cleanup_json json_t *line = line_new("", 0, verdict, "", why->text);
    write_line(gateway, line);
}

static void on_lasting(struct timer *timer)
{
    struct open_visit *visit = container_of(timer, struct open_visit, delay);
    write_line(visit->gateway, visit->line);
    visit->opened = visit->gateway->log.seq;
}

static void close_visit(struct open_visit *visit)
{
    if (visit->opened)
        json_object_set_new(visit->line, "opened", json_integer((json_int_t)visit->opened));
    write_line(visit->gateway, visit->line);
    timer_stop(&visit->delay);
    json_decref(visit->line);
    DL_DELETE(visit->gateway->open_visits, visit);
    free(visit);
}

static struct open_visit *visit_for(struct sandbox_gateway *gateway, uint64_t id)
{
    struct open_visit *visit;
    size_t count = 0;
    DL_FOREACH (gateway->open_visits, visit)
        if (visit->id == id || ++count == OPEN_VISITS_MAX)
            return visit->id == id ? visit : NULL;
    visit = NEW(struct open_visit);
    *visit = (struct open_visit){ gateway, id };
    DL_PREPEND(gateway->open_visits, visit);
    timer_start(&visit->delay, SHORT_MS, on_lasting);
    return visit;
}

/* The helper names a run when only one has processes, which proves nothing if others may connect.
 */
static bool can_tell_runs_apart(const struct sandbox_gateway *gateway)
{
    return !gateway->sandbox->main_token && !(gateway_flags_of(gateway) & GATEWAY_IS_EXPOSED);
}

bool network_journal_note(struct sandbox_gateway *gateway, struct message *record)
{
    static const char *const verdicts[] = { VERDICT_ALLOWED, VERDICT_REFUSED, VERDICT_FAILED };
    struct reader *in = &record->body;
    uint64_t id = get_u64(in);
    const char *host = get_string(in);
    uint32_t port = get_u32(in);
    const char *verdict = get_string(in), *rule = get_string(in), *reason = get_string(in);
    struct span secrets = get_bytes(in);
    const char *run = get_string(in);
    uint64_t sent = get_u64(in), received = get_u64(in);
    bool is_sound = !in->bad && word_index(verdict, verdicts, ARRAY_LEN(verdicts)) >= 0;
    struct open_visit *visit = is_sound ? visit_for(gateway, id) : NULL;
    if (!visit)
        return false;

    json_decref(visit->line);
    json_t *line = visit->line = line_new(host, port, verdict, rule, reason);
    for (const char *name; (name = list_next(&secrets));)
        json_array_append_new(dig(line, "secrets"), json_from_text(span_of(name)));
    if (*run && can_tell_runs_apart(gateway))
        json_object_set_new(line, "run", text_or_nothing(run));
    if (record->type == VISIT_CLOSED) {
        json_object_set_new(line, "sent", json_integer((json_int_t)sent));
        json_object_set_new(line, "received", json_integer((json_int_t)received));
        close_visit(visit);
    }
    return true;
}

/* Their counts of bytes went with the program, so the lines have none. */
void network_journal_cut(struct sandbox_gateway *gateway, const struct error *why)
{
    struct open_visit *visit, *next;
    DL_FOREACH_SAFE (gateway->open_visits, visit, next) {
        json_object_set_new(visit->line, "time", json_time(realtime_ns()));
        json_object_set_new(visit->line, "reason", text_or_nothing(why->text));
        close_visit(visit);
    }
}
