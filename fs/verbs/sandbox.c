/* A sandbox's verbs. */
#include "fs/verbs/verbs.h"
#include "providers/checkpoints/checkpoint.h"
#include "providers/gateway/gateway.h"
#include "providers/manage/prune.h"
#include "providers/ports/forward.h"
#include "providers/runs/roster.h"
#include "providers/sandbox/fork.h"
#include "providers/sandbox/options.h"

int give_order(struct command *command, struct order order)
{
    order.verb = command->entry->which;
    lifecycle_order(command->place.sandbox, &order, &command->op);
    return 0;
}

static int change_state(struct command *command, struct error *err)
{
    return check_bare(command, NULL, err) < 0 ? -1 : give_order(command, (struct order){ 0 });
}

static int destroy(struct command *command, struct error *err)
{
    bool is_conditional = command->words.count == 1 && says(command, 0, "if-unused");
    if (is_conditional ? roster_check_unused(command->place.sandbox, err) < 0
                       : check_bare(command, "force", err) < 0)
        return -1;
    return give_order(command, (struct order){ .force = says(command, 0, "force") });
}

static int set(struct command *command, struct error *err)
{
    if (command->words.count == 0)
        return misused(command, err);
    if (sandbox_options_parse(command->place.provider, command->words.word, &command->options,
                              err) < 0 ||
        sandbox_options_check_changes(command->place.sandbox, &command->options, err) < 0)
        return -1;
    return give_order(command, (struct order){ .changes = &command->options });
}

static int snapshot(struct command *command, struct error *err)
{
    if (check_one_name(command, "snapshot", err) < 0)
        return -1;
    return give_order(command, (struct order){ .name = command->words.word[0] });
}

static int make_forks(struct command *command, struct error *err)
{
    cleanup_words struct words names = { 0 };
    cleanup_words struct words options = { 0 };
    for (size_t i = 0; i < command->words.count; i++)
        words_add(options.count || strchr(command->words.word[i], '=') ? &options : &names,
                  command->words.word[i]);
    if (!names.count)
        return misused(command, err);
    if ((options.count && sandbox_options_parse(command->place.provider, options.word,
                                                &command->options, err) < 0) ||
        fork_check(command->place.sandbox, &names, &command->options, err) < 0)
        return -1;
    return give_order(command, (struct order){ .words = &command->words,
                                               .copies = names.count,
                                               .changes = &command->options });
}

static int forget(struct command *command, struct error *err)
{
    if (check_bare(command, "force", err) < 0 ||
        sandbox_forget(command->place.sandbox, says(command, 0, "force"), err) < 0)
        return -1;
    op_finish(&command->op, NULL);
    return 0;
}

static int checkpoint(struct command *command, struct error *err)
{
    if (check_one_name(command, "checkpoint", err) < 0)
        return -1;
    checkpoint_take(command->place.sandbox, command->words.word[0], &command->op);
    return 0;
}

static int restore(struct command *command, struct error *err)
{
    char **word = command->words.word;
    if (command->words.count == 0)
        return misused(command, err);
    if (check_checkpoint_name(word[0], err) < 0)
        return -1;
    checkpoint_restore(command->place.sandbox, word[0], word + 1, &command->op);
    return 0;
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

static int forward(struct command *command, struct error *err)
{
    if (change_forward(command, err) < 0)
        return -1;
    op_finish(&command->op, NULL);
    return 0;
}

/* It is an edit of the option `reach`, so it takes its turn with ctl/set. */
static int reach(struct command *command, struct error *err)
{
    bool closes = says(command, 0, "close");
    if (command->words.count != (closes ? 2 : 1) || !*command->words.word[0])
        return misused(command, err);
    cleanup_free char *edit =
        xasprintf("reach%c=%s", closes ? '-' : '+', command->words.word[closes]);
    if (sandbox_options_parse(command->place.provider, (char *[]){ edit, NULL }, &command->options,
                              err) < 0 ||
        sandbox_options_check_changes(command->place.sandbox, &command->options, err) < 0)
        return -1;
    return give_order(command, (struct order){ .changes = &command->options });
}

const struct entry sandbox_verbs[] = {
    { KILL_ROW },
    { "run", S_IFREG | 0600, .type = &script_file, .usage = "SCRIPT, for /bin/sh" },
    { "stop", ORDER(change_state, "[stop]", VERB_STOP) },
    { "start", ORDER(change_state, "[start]", VERB_START) },
    { "pause", ORDER(change_state, "[pause]", VERB_PAUSE) },
    { "resume", ORDER(change_state, "[resume]", VERB_RESUME) },
    { "set", ORDER(set, "KEY=VALUE...", VERB_SET) },
    { "checkpoint", VERB(checkpoint, "NAME") },
    { "restore", VERB(restore, "NAME [PATH...] | .undo") },
    { "snapshot", ORDER(snapshot, "NAME", VERB_SNAPSHOT) },
    { "fork", ORDER(make_forks, "NAME... [KEY=VALUE...]", VERB_FORK) },
    { "forward", VERB(forward, "[LOCAL:]PORT | close LOCAL") },
    { "reach", ORDER(reach, "[PORT:]HOST:PORT | PORT | close PORT", VERB_SET) },
    { "destroy", ORDER(destroy, "[destroy | force | if-unused]", VERB_DESTROY) },
    { "forget", VERB(forget, "[force]") },
    { 0 },
};

void render_capabilities(const struct place *place, struct buf *out)
{
    struct error lack;
    for (const struct entry *row = sandbox_verbs; row->name; row++)
        if ((row->verb != change_state && row->verb != snapshot && row->verb != make_forks) ||
            lifecycle_can(place->provider, row->which, &lack) == 0)
            buf_printf(out, "%s\n", row->name);
    render_own_verbs(place->provider, out);
}
