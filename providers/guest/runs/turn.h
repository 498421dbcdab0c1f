/*
 * A run's turn at the workspace. It may not start while a restore is changing the files, whichever
 * mount asked for that, nor before the checkpoint that RUN_CHECKPOINT asks for has been taken.
 */
#pragma once

#include "providers/guest/loop.h"

struct guest_run;

struct run_turn {
    struct store_job *job; /* what it waits for */
    struct guest_timer timer;
    bool has_asked;
};

/* solo_start, now or when its turn comes. */
int turn_start_solo(struct guest_run *run, struct error *err);
/* For the run at the head of a shell's queue. If it has to wait, the shell is reviewed afterwards.
 */
bool turn_has_come(struct guest_run *run);
/* Its end has been written. */
void turn_end(struct guest_run *run);
