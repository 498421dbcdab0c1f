/* What the files of this folder share. */
#pragma once

#include "providers/checkpoints/checkpoint.h"

enum {
    CHECKPOINTS_MAX = 10000, /* beyond which ctl/checkpoint is refused */
    LISTED_MAX = CHECKPOINTS_MAX + RUN_CHECKPOINTS_KEPT + 1,
};

struct checkpoints {
    struct sandbox *sandbox;

    /* list.c */
    struct listed_checkpoint *list;
    checkpoint_dropped_fn *dropped;

    /* refresh.c */
    struct channel *watch; /* on which the helper says that the list has changed */
    bool owes_credit;      /* for the byte by which it said so */
    bool is_current;       /* the watch has been silent since the list was asked for */
    bool is_watch_refused, is_opening_watch, is_asking, has_changed_since_asked;
    uint64_t listed_at; /* by monotonic_ms */
    struct op *next_askers, *askers;
    struct timer refresh;

    /* hold.c */
    unsigned restores;    /* that this mount has asked for */
    struct op *holder;    /* a verb that waits for restores to end */
    struct channel *hold; /* while it is open, the helper refuses restores */
    bool is_held;
    enum verb verb;
    uint64_t hold_until; /* when the verb stops waiting for a restore */
    struct timer hold_timer;
};

struct checkpoints *checkpoints_of(struct sandbox *sandbox);

/* list.c */
void list_load(struct sandbox *sandbox, const json_t *record);
void list_save(const struct sandbox *sandbox, json_t *record);
/* These two tell `dropped` of what goes, and save the record. `lines` is the helper's list. */
void list_replace(struct checkpoints *checkpoints, struct span lines);
void list_set(struct sandbox *sandbox, const char *name, bool exists);
void list_free(struct checkpoints *checkpoints);

/* refresh.c */
/* What this mount has just done, which it knows before the helper's next list says so. */
void note_own_change(struct sandbox *sandbox, const char *name, bool exists);
void watch_again(struct sandbox *sandbox);
void stop_watching(struct checkpoints *checkpoints);

/* hold.c */
part_step_fn hold_restores;
void release_restores(struct sandbox *sandbox);
