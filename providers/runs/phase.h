/* The phases of a run, and what moves it from one to the next. */
#pragma once

#include "common/base.h"

/*
 * Two things happen at a run's end, in either order: its `exit` is shown, and its source closes,
 * which means that every process is gone and no more output can come.
 */
enum run_phase {
    RUN_NEW,       /* made by mkdir, and being filled in */
    RUN_ADMITTED,  /* numbered by ctl/run, with its script still being written */
    RUN_SUBMITTED, /* the guest has been asked to start it, or is about to be */
    RUN_RUNNING,
    RUN_FAILING,   /* its journal cannot be kept, and the guest has been asked to kill it */
    RUN_SETTLING,  /* its end is known, and waits for the workspace and the record to show it */
    RUN_CLOSING,   /* the same, and its source has closed */
    RUN_LINGERING, /* `exit` is shown, and processes that it left behind may be alive */
    RUN_DONE,      /* `exit` is shown, and its source has closed */
    RUN_PHASES
};

enum run_trigger {
    ON_ADMITTED,
    ON_SUBMITTED,
    ON_WITHDRAWN, /* its start certainly did not reach the guest, and may be tried again */
    ON_STARTED,
    ON_JOURNAL_FAILED,
    ON_END_KNOWN,
    ON_END_RECORDED,
    ON_SOURCE_CLOSED,
    RUN_TRIGGERS
};

/* Gives `phase` itself where the trigger changes nothing. */
enum run_phase phase_after(enum run_phase phase, enum run_trigger trigger);

/* Its drafts can be written. */
bool phase_is_draft(enum run_phase phase);
/* It has been started or admitted, and is not done. */
bool phase_is_live(enum run_phase phase);
/* How it ended is known, though `exit` may not show it yet. */
bool phase_knows_end(enum run_phase phase);
bool phase_shows_exit(enum run_phase phase);
/* More may come from the guest or the provider, so it is to be followed. */
bool phase_expects_news(enum run_phase phase);
