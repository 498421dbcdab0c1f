/* What the files that mirror a run share. */
#pragma once

#include "providers/runs/run.h"

struct follower {
    struct run *run;
    struct capture *capture;
    struct soon review;
    bool is_reviewed;
    struct timer hold;

    struct channel *channel;
    struct buf partial; /* of a record; of output, only what comes before its bytes */
    size_t gathering;   /* its share of the roster's */
    struct {
        uint8_t stream;
        uint64_t offset, hash;
        size_t left;
    } output;
    bool is_failing, owes_kill;

    struct job *log; /* runs/main */
    uint64_t log_offset[STREAMS];
    struct error log_failure;
    struct timer log_timer;
};

/* follow.c */
void follower_listen(struct follower *follower);
void follower_stop(struct follower *follower);
int follower_store(struct follower *follower, int stream, uint64_t offset, struct span bytes,
                   const uint64_t *hash, struct error *err);

/* spool.c and log.c */
void listen_to_spool(struct follower *follower);
void forget_record(struct follower *follower);
void listen_to_log(struct follower *follower);

/* ending.c. An end is taken, then the workspace is settled, and only then is it published. */
void run_tell_start(struct run *run, int64_t time, uint32_t pid);
void run_take_end(struct run *run, const struct run_end *end);
void run_settle(struct run *run);
void run_publish(struct run *run);
void run_fail(struct run *run, const struct error *why);
