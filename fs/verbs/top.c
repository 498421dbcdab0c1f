/* The verbs at the top of the mount. */
#include "common/log.h"
#include "fs/verbs/verbs.h"
#include "providers/manage/ensure.h"
#include "providers/manage/prune.h"
#include "providers/sandbox/options.h"

/* A path as the shell completes it has a slash at its end. */
static void trim_slash(char *path)
{
    size_t len = strlen(path);
    if (len > 1 && path[len - 1] == '/' && strchr(path, '/') < path + len - 1 && !strchr(path, '='))
        path[len - 1] = '\0';
}

static int read_options(struct command *command, const char **name, bool *replaces,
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
        else if (sandbox_options_parse(provider, (char *[]){ words->word[i], NULL }, &given, err) <
                 0)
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

static int create(struct command *command, struct error *err)
{
    const char *name = NULL;
    if (read_options(command, &name, NULL, err) < 0)
        return -1;
    struct op *op = op_then(on_sandbox_ready, command);
    if (!lifecycle_create(command->place.provider, name, &command->options, NULL, op, err))
        op_finish(op, err);
    return 0;
}

static int ensure(struct command *command, struct error *err)
{
    const char *name = NULL;
    bool replaces = false;
    if (read_options(command, &name, &replaces, err) < 0)
        return -1;
    sandbox_ensure(command->place.provider, name, &command->options, replaces,
                   op_then(on_sandbox_ready, command));
    return 0;
}

static int destroy_matches(struct command *command, struct error *err)
{
    if (command->words.count == 0)
        return misused(command, err);
    for (size_t i = 0; i < command->words.count; i++)
        trim_slash(command->words.word[i]);
    sandboxes_destroy(&command->words, &command->op);
    return 0;
}

static int prune_all(struct command *command, struct error *err)
{
    static const struct option_def keys[] = {
        { "older-than", OPTION_DURATION },
        { "dry-run", OPTION_FLAG },
        { 0 },
    };
    for (size_t i = 0; i < command->words.count; i++)
        if (!says(command, i, "prune") &&
            options_set_word(&command->options, TABLES(keys), command->words.word[i], err) < 0)
            return -1;
    prune((struct pruning){ options_number(&command->options, "older-than", 0),
                            options_number(&command->options, "dry-run", false) },
          &command->op);
    return 0;
}

static int set_log_level(struct command *command, struct error *err)
{
    if (command->words.count > 1)
        return misused(command, err);
    int level = command->words.count ? parse_choice(command->words.word[0], LOG_LEVELS, err)
                                     : (int)log_level;
    if (level < 0)
        return -1;
    log_level = level;
    buf_puts(&command->op.result, log_path() ?: "the daemon's standard error");
    op_finish(&command->op, NULL);
    return 0;
}

const struct entry root_verbs[] = {
    { "create", VERB(create, "PROVIDER/NAME [KEY=VALUE...]") },
    { "ensure", VERB(ensure, "PROVIDER/NAME [KEY=VALUE...] [replace]") },
    { "destroy", VERB(destroy_matches, "PROVIDER/NAME... | label.KEY=VALUE...") },
    { "prune", VERB(prune_all, "[older-than=TIME] [dry-run]") },
    { "log", VERB(set_log_level, "[errors | actions | requests]") },
    { 0 },
};
