/* Kills, signals and other calls to a run's processes. */
#pragma once

#include "providers/runs/run.h"

/* A grace of 0 is SIGKILL at once. Each finishes when `exit` is readable and no process is left. */
void run_kill(struct run *run, uint64_t grace_ms, struct op *op);
void roster_kill(struct sandbox *sandbox, uint64_t grace_ms, struct op *op);
void shell_kill(struct sandbox *sandbox, const char *shell, uint64_t grace_ms, struct op *op);
/* As roster_kill, but it spares runs/main. */
void roster_drain(struct sandbox *sandbox, uint64_t grace_ms, struct op *op);

void run_signal(struct run *run, int signal, struct op *op);
/* Calls a service whose arguments are the run's id and then `more`. */
void run_call(struct run *run, const char *service, struct span more, struct op *op);
