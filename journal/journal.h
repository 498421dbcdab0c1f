/* A sandbox's journal: `output` for people, `events` for programs, and a folder for each run. */
#pragma once

#include "journal/events.h"
#include "journal/step.h"

#include <uthash.h>

struct journal {
    char *sandbox; /* PROVIDER/NAME */
    char *dir;     /* below the state directory; NULL once it has been removed */
    int output;    /* open only while it is being written */
    uint64_t output_size;
    bool is_mid_line, holds_name;
    struct event_log events;
    UT_hash_handle hh;
};

/* The files that tell of a run, as bits. A write to one has its bit as its tag in the step. */
enum journal_file {
    IN_OUTPUT = 1 << 0,
    IN_RUN_EVENTS = 1 << 1,
    IN_SANDBOX_EVENTS = 1 << 2,
    IN_MOUNT_EVENTS = 1 << 3,
    IN_RUN_INFO = 1 << 4, /* the copy of its `info`, which tells only of its end */
    EVERY_JOURNAL_FILE = (1 << 5) - 1,
    IN_RUN_FOLDER = IN_RUN_EVENTS | IN_RUN_INFO,
};

/* Bytes that are stored already, at `offset` of the file `path`. */
struct excerpt {
    const char *prefix, *path;
    uint64_t offset;
    struct span bytes;
};

/* With `is_new`, the journal of an earlier sandbox of that name is first moved to NAME~N. */
struct journal *journal_open(const char *sandbox, bool is_new, struct error *err);
/* An empty file, unless it is there; -1 with errno set. */
int journal_make_file(const char *dir, const char *name);
/* Whether there is a journal of that name with a run in it. */
bool journal_has_runs(const char *sandbox);
/* Moves the journal of a run to ID~N, to make way for another. */
void journal_archive_run(struct journal *journal, const char *run);
void journal_free(struct journal *journal);
/* Closes its descriptor until it is next needed. */
void journal_rest(struct journal *journal);
/* Moves a file or folder of the state directory to trash/, at once; trash_empty deletes it. */
int journal_discard(const char *dir, struct error *err);

/* These add to the current step. `run` and `run_log` are NULL for the sandbox's own events. */
void journal_event(struct journal *journal, const char *run, struct event_log *run_log,
                   const char *type, json_t *details);
/* The same, in only some of the journal_files. */
void journal_event_in(struct journal *journal, unsigned files, const char *run,
                      struct event_log *run_log, const char *type, json_t *details);
/* Whole lines of `output`, each as "WHO MARK TEXT". */
void journal_say(struct journal *journal, const char *who, char mark, struct span text);
/* A run's last line, marked "=", and before it the reason if there is one, marked "#". */
void journal_say_end(struct journal *journal, const char *run, const char *reason,
                     struct span text);
/*
 * Output, which may end within a line. *line_end is the caller's, and 0 at first: through it an
 * unfinished line goes on, if nothing else has been written since.
 */
void journal_show(struct journal *journal, const struct excerpt *excerpt, uint64_t *line_end);
/* Makes what journal_show wrote once more, after a crash. */
remake_fn journal_remake;
/* step_commit, after which a failed write to `output` leaves no gap. */
int journal_commit(struct journal *journal, struct error *err);
