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
};

/* From here on signals interrupt calls on the mount, and wait to be forwarded. */
void signals_catch(void);
/* The first one that came before a run could take it, or 0. */
int signal_caught(void);
/* Starts the run in `dir`, and joins our streams and signals to it. Gives the exit status. */
int attend_run(const char *dir, const struct run_request *request);
/* Reads `wait`, which is open in `wait_fd`, and gives the exit status that stands for the end. */
int await_status(const char *dir, int wait_fd);
