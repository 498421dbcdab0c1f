/* What each control file takes, and what it sets in motion. */
#include "fs/control.h"
#include "journal/log.h"
#include "providers/core/lifecycle.h"

#include <strings.h>
#include <utlist.h>

enum {
    TERM_GRACE_MS = 10000
};

static void finish(struct command *command, int result, const struct error *err)
{
    op_finish(&command->op, result < 0 ? err : NULL);
}

static int misused(const struct command *command, struct error *err)
{
    const char *first = command->words.count ? command->words.word[0] : "";
    return error_set(err, EINVAL, "ctl/%s does not take '%.*s%s'; it takes: %s", command->name,
                     (int)MIN(strcspn(first, "="), 80), first,
                     command->words.count > 1 ? " ..." : "", command->usage);
}

static bool says(const struct command *command, size_t index, const char *word)
{
    return index < command->words.count && strcasecmp(command->words.word[index], word) == 0;
}

/* Nothing, the verb's own name, or `also`. */
static int check_bare(const struct command *command, const char *also, struct error *err)
{
    size_t count = command->words.count;
    bool is_bare =
        count == 0 ||
        (count == 1 && (says(command, 0, command->name) || (also && says(command, 0, also))));
    return is_bare ? 0 : misused(command, err);
}

static int check_one_name(const struct command *command, const char *what, struct error *err)
{
    return command->words.count == 1 ? check_name(what, command->words.word[0], err)
                                     : misused(command, err);
}

/* At the top. */

/* A path as the shell completes it has a slash at its end. */
static void trim_slash(char *path)
{
    size_t len = strlen(path);
    if (len > 1 && path[len - 1] == '/' && strchr(path, '/') < path + len - 1 && !strchr(path, '='))
        path[len - 1] = '\0';
}

static int read_wishes(struct command *command, const char **name, bool *replaces,
                       struct error *err)
{
    struct words *words = &command->words;
    if (words->count == 0)
        return misused(command, err);
    trim_slash(words->word[0]);
    struct provider *provider = command->place.provider =
        provider_of_path(words->word[0], name, err);
    if (!provider)
        return -1;
    cleanup_options struct options given = { 0 };
    for (size_t i = 1; i < words->count; i++) {
        if (replaces && says(command, i, "replace"))
            *replaces = true;
        else if (wishes_parse(provider, (char *[]){ words->word[i], NULL }, &given, err) < 0)
            return -1;
    }
    options_merge(&command->options, &provider->defaults);
    options_merge(&command->options, &given);
    return 0;
}

static void on_sandbox_ready(void *context, const struct error *err, struct span result)
{
    struct command *command = context;
    const char *name = strchr(command->words.word[0], '/') + 1;
    struct sandbox *sandbox = err ? NULL : sandbox_find(command->place.provider, name);
    if (sandbox) {
        command->place.sandbox = sandbox_ref(sandbox);
        buf_printf(&command->op.result, "%s/%s", the_mount.path, sandbox->path);
    }
    op_finish(&command->op, err);
}

static void create(struct command *command)
{
    const char *name;
    struct error err;
    if (read_wishes(command, &name, NULL, &err) < 0) {
        finish(command, -1, &err);
        return;
    }
    struct op *op = op_then(on_sandbox_ready, command);
    if (!lifecycle_create(command->place.provider, name, &command->options, NULL, op, &err))
        op_finish(op, &err);
}

static void ensure(struct command *command)
{
    const char *name;
    bool replaces = false;
    struct error err;
    if (read_wishes(command, &name, &replaces, &err) < 0)
        finish(command, -1, &err);
    else
        sandbox_ensure(command->place.provider, name, &command->options, replaces,
                       op_then(on_sandbox_ready, command));
}

static void destroy_matches(struct command *command)
{
    struct error err;
    for (size_t i = 0; i < command->words.count; i++)
        trim_slash(command->words.word[i]);
    if (command->words.count)
        sandboxes_destroy(&command->words, &command->op);
    else
        finish(command, misused(command, &err), &err);
}

static void prune_all(struct command *command)
{
    static const struct option_def keys[] = {
        { "older-than", OPTION_DURATION },
        { "dry-run", OPTION_FLAG },
        { 0 },
    };
    struct error err;
    for (size_t i = 0; i < command->words.count; i++) {
        if (!says(command, i, "prune") &&
            options_set_word(&command->options, TABLES(keys), command->words.word[i], &err) < 0) {
            finish(command, -1, &err);
            return;
        }
    }
    prune((struct pruning){ options_number(&command->options, "older-than", 0),
                            options_number(&command->options, "dry-run", false) },
          &command->op);
}

static void set_log_level(struct command *command)
{
    struct error err;
    int level = log_level;
    if (command->words.count > 1)
        level = misused(command, &err);
    else if (command->words.count)
        level = parse_choice(command->words.word[0], LOG_LEVELS, &err);
    if (level >= 0) {
        log_level = level;
        buf_puts(&command->op.result, log_path() ?: "the daemon's standard error");
    }
    finish(command, level, &err);
}

/* A sandbox's. */

static int read_grace(const struct command *command, uint64_t *grace_ms, struct error *err)
{
    *grace_ms = 0;
    if (!says(command, 0, "term") || command->words.count > 2)
        return check_bare(command, "1", err);
    *grace_ms = TERM_GRACE_MS;
    if (command->words.count == 2 && parse_duration(command->words.word[1], grace_ms, err) < 0)
        return -1;
    *grace_ms = MAX(*grace_ms, 1); /* SIGTERM still goes first */
    return 0;
}

/* Of a run, a shell or the whole sandbox, by where the file is. */
static void kill_runs(struct command *command)
{
    const struct place *place = &command->place;
    uint64_t grace_ms;
    struct error err;
    if (read_grace(command, &grace_ms, &err) < 0)
        finish(command, -1, &err);
    else if (place->run)
        run_kill(place->run, grace_ms, &command->op);
    else if (place->name)
        shell_kill(place->sandbox, place->name, grace_ms, &command->op);
    else
        roster_kill(place->sandbox, grace_ms, &command->op);
}

static void order(struct command *command, int checked, struct order order, const struct error *err)
{
    order.verb = command->entry->which;
    if (checked < 0)
        finish(command, -1, err);
    else
        lifecycle_order(command->place.sandbox, &order, &command->op);
}

static void change_state(struct command *command)
{
    struct error err;
    order(command, check_bare(command, NULL, &err), (struct order){ 0 }, &err);
}

static void destroy(struct command *command)
{
    struct error err;
    order(command, check_bare(command, "force", &err),
          (struct order){ .force = says(command, 0, "force") }, &err);
}

static int read_changes(struct command *command, struct error *err)
{
    if (command->words.count == 0)
        return misused(command, err);
    if (wishes_parse(command->place.provider, command->words.word, &command->options, err) < 0)
        return -1;
    return wishes_check_changes(command->place.sandbox, &command->options, err);
}

static void set(struct command *command)
{
    struct error err;
    order(command, read_changes(command, &err), (struct order){ .changes = &command->options },
          &err);
}

static void copy(struct command *command)
{
    struct error err;
    int checked =
        check_one_name(command, command->entry->which == VERB_FORK ? "sandbox" : "snapshot", &err);
    order(command, checked, (struct order){ .name = checked < 0 ? NULL : command->words.word[0] },
          &err);
}

static void forget(struct command *command)
{
    struct error err;
    int result = check_bare(command, "force", &err);
    if (result == 0)
        result = sandbox_forget(command->place.sandbox, says(command, 0, "force"), &err);
    finish(command, result, &err);
}

static void with_checkpoint(struct command *command,
                            void (*act)(struct sandbox *, const char *, struct op *))
{
    struct error err;
    if (check_one_name(command, "checkpoint", &err) < 0)
        finish(command, -1, &err);
    else
        act(command->place.sandbox, command->words.word[0], &command->op);
}

static void checkpoint(struct command *command)
{
    with_checkpoint(command, checkpoint_take);
}

static void restore(struct command *command)
{
    with_checkpoint(command, checkpoint_restore);
}

static int parse_port(const char *text, bool may_be_zero, uint16_t *port, struct error *err)
{
    uint64_t number;
    if (parse_count(text, &number, err) < 0 || number > UINT16_MAX || (!number && !may_be_zero))
        return error_set(err, EINVAL, "'%.80s' is not a port from 1 to 65535", text);
    *port = (uint16_t)number;
    return 0;
}

static int change_forward(struct command *command, struct error *err)
{
    struct sandbox *sandbox = command->place.sandbox;
    char **word = command->words.word;
    uint16_t local, port;
    if (command->words.count == 2 && says(command, 0, "close"))
        return parse_port(word[1], false, &local, err) < 0 ? -1
                                                           : forward_remove(sandbox, local, err);
    if (command->words.count != 1)
        return misused(command, err);
    const char *colon = strchr(word[0], ':');
    cleanup_free char *first = xstrndup(word[0], strcspn(word[0], ":"));
    if (parse_port(first, colon, &local, err) < 0 ||
        parse_port(colon ? colon + 1 : first, false, &port, err) < 0 ||
        lifecycle_reach(sandbox, err) < 0 || forward_add(sandbox, &local, port, err) < 0)
        return -1;
    buf_printf(&command->op.result, "%u", local);
    return 0;
}

static void forward(struct command *command)
{
    struct error err;
    finish(command, change_forward(command, &err), &err);
}

/* A run's. */

static void start_run(struct command *command)
{
    struct error err;
    if (check_bare(command, NULL, &err) < 0)
        finish(command, -1, &err);
    else
        run_start(command->place.run, &command->op);
}

static void signal_run(struct command *command)
{
    struct error err;
    int number;
    if ((command->words.count == 1 ? parse_signal(command->words.word[0], &number, &err)
                                   : misused(command, &err)) < 0)
        finish(command, -1, &err);
    else
        run_signal(command->place.run, number, &command->op);
}

static void end_input(struct command *command)
{
    struct error err;
    if (check_bare(command, NULL, &err) < 0)
        finish(command, -1, &err);
    else
        run_call(command->place.run, SERVICE_EOF, NO_BYTES, &command->op);
}

static void resize(struct command *command)
{
    cleanup_buf struct buf args = { 0 };
    struct error err;
    for (size_t i = 0; i < 2; i++) {
        uint64_t count;
        if (command->words.count != 2 || parse_count(command->words.word[i], &count, &err) < 0 ||
            count == 0 || count > TTY_MAX) {
            finish(command, misused(command, &err), &err);
            return;
        }
        put_u32(&args, (uint32_t)count);
    }
    run_call(command->place.run, SERVICE_RESIZE, buf_span(&args), &command->op);
}

#define VERB(function, text)                                                                       \
    .mode = S_IFREG | 0600, .type = &control_file, .verb = (function), .usage = (text)
#define KILL_ROW "kill", VERB(kill_runs, "kill | term [GRACE]")
#define ORDER(function, text, which_verb) VERB(function, text), .which = (which_verb)

const struct entry root_verbs[] = {
    { "create", VERB(create, "PROVIDER/NAME [KEY=VALUE...]") },
    { "ensure", VERB(ensure, "PROVIDER/NAME [KEY=VALUE...] [replace]") },
    { "destroy", VERB(destroy_matches, "PROVIDER/NAME... | label.KEY=VALUE...") },
    { "prune", VERB(prune_all, "[older-than=TIME] [dry-run]") },
    { "log", VERB(set_log_level, "[errors | actions | requests]") },
    { 0 },
};

const struct entry sandbox_verbs[] = {
    { KILL_ROW },
    { "run", S_IFREG | 0600, .type = &script_file, .usage = "SCRIPT, for /bin/sh" },
    { "stop", ORDER(change_state, "[stop]", VERB_STOP) },
    { "start", ORDER(change_state, "[start]", VERB_START) },
    { "pause", ORDER(change_state, "[pause]", VERB_PAUSE) },
    { "resume", ORDER(change_state, "[resume]", VERB_RESUME) },
    { "set", ORDER(set, "KEY=VALUE...", VERB_SET) },
    { "checkpoint", VERB(checkpoint, "NAME") },
    { "restore", VERB(restore, "NAME") },
    { "snapshot", ORDER(copy, "NAME", VERB_SNAPSHOT) },
    { "fork", ORDER(copy, "NAME", VERB_FORK) },
    { "forward", VERB(forward, "[LOCAL:]PORT | close LOCAL") },
    { "destroy", ORDER(destroy, "[destroy | force]", VERB_DESTROY) },
    { "forget", VERB(forget, "[force]") },
    { 0 },
};

const struct entry run_verbs[] = {
    { "start", VERB(start_run, "[start]") },
    { KILL_ROW },
    { "signal", VERB(signal_run, "SIGNAL, such as INT, SIGINT or 2") },
    { "eof", VERB(end_input, "[eof]") },
    { "resize", VERB(resize, "ROWS COLS") },
    { 0 },
};

const struct entry shell_verbs[] = { { KILL_ROW }, { 0 } };

/* A driver's own: NAME/ctl/VERB for a sandbox, and /ctl/PROVIDER.VERB for the provider. */

static void run_own_verb(struct command *command)
{
    const struct place *place = &command->place;
    if (place->sandbox)
        order(command, 0, (struct order){ .own = place->own_verb, .words = &command->words }, NULL);
    else
        provider_run_verb(place->provider, place->own_verb, &command->words, &command->op);
}

typedef bool visit_fn(void *context, const char *name);

/* Gives the verb at which `visit` says to stop, and its provider. */
static const struct driver_verb *each_own_verb(const struct sandbox *sandbox,
                                               struct provider **owner, visit_fn *visit,
                                               void *context)
{
    DL_FOREACH (providers, *owner) {
        if (sandbox && sandbox->provider != *owner)
            continue;
        for (const struct driver_verb *verb = (*owner)->driver->verbs; verb && verb->name; verb++) {
            cleanup_free char *qualified = xasprintf("%s.%s", (*owner)->name, verb->name);
            if (verb->is_providers == !sandbox && visit(context, sandbox ? verb->name : qualified))
                return verb;
        }
    }
    return NULL;
}

static bool is_named(void *wanted, const char *name)
{
    return streq(wanted, name);
}

static const struct entry *find_own_verb(struct place *place, const char *name)
{
    static const struct entry row = { ORDER(run_own_verb, NULL, VERB_OWN) };
    place->own_verb = each_own_verb(place->sandbox, &place->provider, is_named, (void *)name);
    return place->own_verb ? &row : NULL;
}

static bool add_to_listing(void *listing, const char *name)
{
    listing_add(listing, name, S_IFREG);
    return false;
}

static void list_own_verbs(const struct place *place, struct listing *listing)
{
    each_own_verb(place->sandbox, &(struct provider *){ NULL }, add_to_listing, listing);
}

const struct family own_verbs = { find_own_verb, list_own_verbs };

static bool add_line(void *out, const char *name)
{
    buf_printf(out, "%s\n", name);
    return false;
}

void render_capabilities(const struct place *place, struct buf *out)
{
    struct error lack;
    for (const struct entry *row = sandbox_verbs; row->name; row++)
        if ((row->verb != change_state && row->verb != copy) ||
            lifecycle_can(place->provider, row->which, &lack) == 0)
            add_line(out, row->name);
    each_own_verb(place->sandbox, &(struct provider *){ NULL }, add_line, out);
}
