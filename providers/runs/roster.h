/* A sandbox's runs, as a whole. */
#pragma once

#include "providers/runs/run.h"

struct roster {
    struct run *runs; /* by id, in the order in which they were listed */
    struct run *last; /* what runs/last leads to */
    struct run *live; /* those whose phase is live, apart from runs/main */
    size_t live_count;
    struct shell *shells;
    size_t restores; /* under way; no run may start meanwhile */
    uint64_t last_order, last_number;
    int64_t changed_at; /* when a run was last listed or removed */
    uint64_t progress;  /* grows with every record from the guest */

    /* See quota.h. */
    struct footprint listed;
    uint64_t archives, archived_bytes; /* journals that were moved to ID~N */
    size_t partial_bytes;              /* of records that have begun to arrive */

    /* See remove.h. */
    size_t removals; /* that the guest has yet to confirm */
    struct queued_removal *removal_queue;
    struct timer next_removals;

    /* See index.h. */
    struct run_index {
        struct channel *channel;
        struct buf partial;
        size_t credit_owed;
        struct soon return_credit;
        bool is_current, is_opening;
        struct op *waiters;
        struct timer reread; /* runs were passed over, until there is room for them */
        bool is_behind;      /* they were passed over only since too many others are live */
    } index;
};

/* Made at first need. */
struct roster *roster_of(struct sandbox *sandbox);
/* Whether a run has processes or is about to, as far as is known. runs/main does not count. */
bool sandbox_has_live_runs(const struct sandbox *sandbox);
bool sandbox_is_past_ttl(const struct sandbox *sandbox);
/* EBUSY if a run other than runs/main is live, or is being made. */
int roster_check_unused(struct sandbox *sandbox, struct error *err);
/* Adds "runs" to the sandbox's info. */
void roster_describe(const struct sandbox *sandbox, json_t *info);

/* Makes the run runs/last, if it has the better claim. */
void roster_offer_last(struct run *run);
/* Chooses runs/last afresh. */
void roster_find_last(struct roster *roster);

/* runs/main, brought up to date with the provider's word, or NULL if there is none. */
struct run *roster_main(struct sandbox *sandbox);
/* Another run is taking this one's name. Its journal stays, as ID~N. */
void roster_supersede(struct run *run);

/* The sandbox has stopped or gone, and its runs with it. */
void roster_lose(struct sandbox *sandbox);
/* The sandbox is leaving the listing, or the daemon is ending. */
void roster_close(struct sandbox *sandbox);
