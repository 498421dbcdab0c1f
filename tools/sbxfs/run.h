/* A run that this command makes, and stays with until it ends. */
#pragma once

#include "common/text.h"

struct run_request {
    struct buf argv;     /* each ends in NUL */
    struct words env;    /* NAME=VALUE */
    struct buf options;  /* lines */
    bool is_interactive; /* it gets our standard input */
    bool has_terminal;
    bool is_shell;
    bool is_transient; /* nothing that is typed or shown is kept, and it ends with this command */
};

/* From here on signals interrupt calls on the mount, and wait to be forwarded. */
void signals_catch(void);
/* The first one that came before a run could take it, or 0. */
int signal_caught(void);
/* Starts the run in `dir`, and joins our streams and signals to it. Gives the exit status. */
int attend_run(const char *dir, const struct run_request *request);

/* The files that tell how a run ended. While they are open, they outlast it and its sandbox. */
struct run_ending {
    const char *dir;
    int wait, info;
};

int run_ending_open(struct run_ending *ending, const char *dir, struct error *err);
void run_ending_close(struct run_ending *ending);
#define cleanup_run_ending __attribute__((cleanup(run_ending_close)))
/* Waits for the end, says why it came if that is known, and gives the exit status for it. */
int await_status(const struct run_ending *ending);
