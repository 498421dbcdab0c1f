/* Runs, as the rest of the helper sees them. */
#pragma once

#include "providers/guest/guest.h"

service_fn reserve_service, start_service, index_service, spool_service, kill_service,
    signal_service, resize_service, input_service, eof_service, remove_service, usage_service,
    kill_shell_service;

/* Takes over the spools that an earlier supervisor left; those with no end become lost. */
int runs_init(struct error *err);
/* Kills every run and shell, and calls `done` when their spools are finished. */
void runs_shut_down(void (*done)(void));
/* The id of a run that still has processes, or NULL. */
const char *runs_first_busy(void);
/* The same, but NULL as well if there are several. */
const char *runs_only_busy(void);
