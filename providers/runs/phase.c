#include "providers/runs/phase.h"

static const struct run_transition {
    enum run_phase from;
    enum run_trigger trigger;
    enum run_phase to;
} changes[] = {
    { RUN_NEW, ON_ADMITTED, RUN_ADMITTED },
    { RUN_NEW, ON_SUBMITTED, RUN_SUBMITTED },

    { RUN_ADMITTED, ON_SUBMITTED, RUN_SUBMITTED },
    { RUN_ADMITTED, ON_END_KNOWN, RUN_SETTLING },

    { RUN_SUBMITTED, ON_WITHDRAWN, RUN_NEW },
    { RUN_SUBMITTED, ON_STARTED, RUN_RUNNING },
    { RUN_SUBMITTED, ON_JOURNAL_FAILED, RUN_FAILING },
    { RUN_SUBMITTED, ON_END_KNOWN, RUN_SETTLING },

    { RUN_RUNNING, ON_JOURNAL_FAILED, RUN_FAILING },
    { RUN_RUNNING, ON_END_KNOWN, RUN_SETTLING },

    /* The first is for a kill that could not be confirmed. */
    { RUN_FAILING, ON_END_KNOWN, RUN_SETTLING },
    { RUN_FAILING, ON_SOURCE_CLOSED, RUN_CLOSING },

    /* Until it is shown, an end can still give way to a failure of the journal. */
    { RUN_SETTLING, ON_JOURNAL_FAILED, RUN_FAILING },
    { RUN_SETTLING, ON_END_RECORDED, RUN_LINGERING },
    { RUN_SETTLING, ON_SOURCE_CLOSED, RUN_CLOSING },

    { RUN_CLOSING, ON_END_RECORDED, RUN_DONE },

    { RUN_LINGERING, ON_SOURCE_CLOSED, RUN_DONE },
};

enum run_phase phase_after(enum run_phase phase, enum run_trigger trigger)
{
    for_each_row (change, changes)
        if (change->from == phase && change->trigger == trigger)
            return change->to;
    return phase;
}

static const struct phase_traits {
    bool is_draft, is_live, knows_end, shows_exit, expects_news;
} traits[RUN_PHASES] = {
    [RUN_NEW] = { .is_draft = true },
    [RUN_ADMITTED] = { .is_draft = true, .is_live = true },
    [RUN_SUBMITTED] = { .is_live = true, .expects_news = true },
    [RUN_RUNNING] = { .is_live = true, .expects_news = true },
    [RUN_FAILING] = { .is_live = true, .knows_end = true },
    [RUN_SETTLING] = { .is_live = true, .knows_end = true, .expects_news = true },
    [RUN_CLOSING] = { .is_live = true, .knows_end = true },
    [RUN_LINGERING] = { .is_live = true,
                        .knows_end = true,
                        .shows_exit = true,
                        .expects_news = true },
    [RUN_DONE] = { .knows_end = true, .shows_exit = true },
};

bool phase_is_draft(enum run_phase phase)
{
    return traits[phase].is_draft;
}

bool phase_is_live(enum run_phase phase)
{
    return traits[phase].is_live;
}

bool phase_knows_end(enum run_phase phase)
{
    return traits[phase].knows_end;
}

bool phase_shows_exit(enum run_phase phase)
{
    return traits[phase].shows_exit;
}

bool phase_expects_news(enum run_phase phase)
{
    return traits[phase].expects_news;
}
