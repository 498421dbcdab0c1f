/* The verbs of runs and shells. */
#include "fs/verbs/verbs.h"
#include "providers/runs/draft.h"
#include "providers/runs/kill.h"
#include "providers/runs/start.h"

enum {
    TERM_GRACE_MS = 10000
};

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

int kill_runs(struct command *command, struct error *err)
{
    const struct place *place = &command->place;
    uint64_t grace_ms;
    if (read_grace(command, &grace_ms, err) < 0)
        return -1;
    if (place->run)
        run_kill(place->run, grace_ms, &command->op);
    else if (place->name)
        shell_kill(place->sandbox, place->name, grace_ms, &command->op);
    else
        roster_kill(place->sandbox, grace_ms, &command->op);
    return 0;
}

static int start_run(struct command *command, struct error *err)
{
    if (check_bare(command, NULL, err) < 0)
        return -1;
    run_start(command->place.run, &command->op);
    return 0;
}

static int signal_run(struct command *command, struct error *err)
{
    int number;
    if (command->words.count != 1)
        return misused(command, err);
    if (parse_signal(command->words.word[0], &number, err) < 0)
        return -1;
    run_signal(command->place.run, number, &command->op);
    return 0;
}

static int end_input(struct command *command, struct error *err)
{
    if (check_bare(command, NULL, err) < 0)
        return -1;
    run_call(command->place.run, SERVICE_EOF, NO_BYTES, &command->op);
    return 0;
}

static int resize(struct command *command, struct error *err)
{
    cleanup_buf struct buf args = { 0 };
    for (size_t i = 0; i < 2; i++) {
        uint64_t count;
        if (command->words.count != 2 || parse_count(command->words.word[i], &count, err) < 0 ||
            count == 0 || count > TTY_MAX)
            return misused(command, err);
        put_u32(&args, (uint32_t)count);
    }
    run_call(command->place.run, SERVICE_RESIZE, buf_span(&args), &command->op);
    return 0;
}

const struct entry run_verbs[] = {
    { "start", VERB(start_run, "[start]") },
    { KILL_ROW },
    { "signal", VERB(signal_run, "SIGNAL, such as INT, SIGINT or 2") },
    { "eof", VERB(end_input, "[eof]") },
    { "resize", VERB(resize, "ROWS COLS") },
    { 0 },
};

const struct entry shell_verbs[] = { { KILL_ROW }, { 0 } };
