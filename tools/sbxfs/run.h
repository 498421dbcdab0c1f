/* A run that this command makes, and stays with until it ends. */
#pragma once

#include "common/json.h"
#include "common/text.h"

struct run_request {
    struct buf argv;     /* each ends in NUL */
    struct words env;    /* NAME=VALUE */
    struct buf options;  /* lines */
    bool is_interactive; /* it gets our standard input */
    bool has_terminal;
    bool is_shell;
    bool is_transient; /* nothing that is typed or shown is kept, and it ends with this command */
    bool is_attached;  /* it was started elsewhere, and goes on if this command leaves */
};

/* From here on signals interrupt calls on the mount, and wait to be forwarded. */
void signals_catch(void);
/* The first one that came before a run could take it, or 0. */
int signal_caught(void);
/* Starts the run in `dir`, and joins our streams and signals to it. Gives the exit status. `held`
 * is as for open_at. */
int attend_run(int held, const char *dir, const struct run_request *request);
/* Copies both outputs of a run to ours until it ends, and sends it nothing. */
int follow_run(const char *dir, struct error *err);

/* The files that tell how a run ended. While they are open, they outlast it and its sandbox. */
struct run_ending {
    const char *dir;
    int wait, info;
    const char *name; /* for messages, where there are several runs */
    json_t *infos;    /* an array that is to get its last info, or NULL */
};

int run_ending_open(struct run_ending *ending, int held, const char *dir, struct error *err);
void run_ending_close(struct run_ending *ending);
#define cleanup_run_ending __attribute__((cleanup(run_ending_close)))
/* Waits for the end, says why it came if that is known, and gives the exit status for it. */
int await_status(const struct run_ending *ending);
