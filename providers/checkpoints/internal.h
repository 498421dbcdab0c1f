/* What the files of this folder share. */
#pragma once

#include "providers/checkpoints/checkpoint.h"

enum {
    CHECKPOINTS_MAX = 10000
};

struct checkpoints {
    struct sandbox *sandbox;

    /* list.c */
    struct listed_checkpoint *list;
    checkpoint_dropped_fn *dropped;
    struct channel *watch; /* on which the helper says that the list has changed */
    bool owes_credit;      /* for the byte by which it said so */
    bool is_current;       /* the watch has been silent since the list was asked for */
    bool is_opening_watch, is_asking, has_changed_since_asked;
    struct op *next_askers, *askers;
    struct timer refresh;

    /* hold.c */
    unsigned restores;    /* that this mount has asked for */
    struct op *holder;    /* a verb that waits for restores to end */
    struct channel *hold; /* while it is open, the helper refuses restores */
    bool is_held, is_copying;
    uint64_t hold_until; /* when the verb stops waiting for the restore of another mount */
    struct timer hold_timer;
};

struct checkpoints *checkpoints_of(struct sandbox *sandbox);

/* list.c */
/* What this mount has just done, which is known before the helper's next list. */
void list_note(struct sandbox *sandbox, const char *name, bool exists);
void list_load(struct sandbox *sandbox, const json_t *record);
void list_save(const struct sandbox *sandbox, json_t *record);
void list_watch_again(struct sandbox *sandbox);
void list_close(struct checkpoints *checkpoints);
void list_free(struct checkpoints *checkpoints);

/* hold.c */
part_step_fn hold_restores;
void release_restores(struct sandbox *sandbox);
