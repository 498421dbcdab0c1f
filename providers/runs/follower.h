/* What the files that follow a run share. */
#pragma once

#include "journal/capture.h"
#include "providers/runs/follow.h"

struct follower {
    struct run *run;
    struct capture *capture; /* NULL for a transient run */
    struct soon review;      /* reads back what was stored earlier, before anything is added */
    bool is_reviewed;
    struct timer hold; /* of an unfinished line */
    bool is_failing;   /* nothing more is to be stored */
    bool owes_kill;    /* the kill that went with the failure was not confirmed */

    /* From the guest's spool. */
    struct channel *channel;
    struct buf partial;   /* of a record; of output, only what comes before its bytes */
    size_t partial_bytes; /* its share of the roster's */
    struct {
        uint8_t stream;
        uint64_t offset, hash;
        size_t left;
    } output;         /* the output record that is arriving */
    bool was_removed; /* the guest has only the run's end, and none of its output */
    bool has_read_all;

    /* From the provider's log, for runs/main. */
    struct job *log;
    uint64_t log_offset[STREAMS];
    struct error log_failure;
    struct timer log_timer;
};

/* follow.c */
void follower_listen(struct follower *follower);
void follower_stop(struct follower *follower);
/* How much of a stream is stored. */
uint64_t follower_size(const struct follower *follower, int stream);
/* `hash`, if there is one, is the sandbox's for the stream up to the end of these bytes. */
int follower_store(struct follower *follower, int stream, uint64_t offset, struct span bytes,
                   const uint64_t *hash, struct error *err);
/* Checks what is stored against the sandbox's totals, and shows an unfinished last line. */
int follower_reconcile(struct follower *follower, const struct stream_totals *totals, bool is_final,
                       struct error *err);

/* spool.c */
void listen_to_spool(struct follower *follower);
void forget_partial_record(struct follower *follower);

/* log.c */
void listen_to_log(struct follower *follower);
