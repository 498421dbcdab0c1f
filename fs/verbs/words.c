#include "fs/verbs/verbs.h"

#include <strings.h>

int misused(const struct command *command, struct error *err)
{
    const char *first = command->words.count ? command->words.word[0] : "";
    return error_set(err, EINVAL, "ctl/%s does not take '%.*s%s'; it takes: %s", command->name,
                     (int)MIN(strcspn(first, "="), 80), first,
                     command->words.count > 1 ? " ..." : "", command->usage);
}

bool says(const struct command *command, size_t index, const char *word)
{
    return index < command->words.count && strcasecmp(command->words.word[index], word) == 0;
}

int check_bare(const struct command *command, const char *also, struct error *err)
{
    size_t count = command->words.count;
    bool is_bare =
        count == 0 ||
        (count == 1 && (says(command, 0, command->name) || (also && says(command, 0, also))));
    return is_bare ? 0 : misused(command, err);
}

int check_one_name(const struct command *command, const char *what, struct error *err)
{
    return command->words.count == 1 ? check_name(what, command->words.word[0], err)
                                     : misused(command, err);
}
