/* Files of JSON Lines, each numbered from 1 by `seq`. */
#pragma once

#include "journal/record.h"

/* All zeros until it is first used. */
struct event_log {
    bool is_loaded;
    uint64_t size, seq;
    bool is_first_unconfirmed; /* the last line was for an empty file, and may have been refused */
};

/* The members that follow `seq`. Takes the reference to `details`, which may be NULL. */
json_t *event_new(const char *type, const char *sandbox, const char *run, json_t *details);
/* These add to the current step. */
void event_add(struct event_log *log, const char *path, json_t *event);
void event_add_to_all(json_t *event);

/* For what belongs to no sandbox; a step of its own. */
void event_of_mount(const char *type, json_t *details);
/* Moves the events of all sandboxes to events.old if they are over `limit`. */
void events_rotate(uint64_t limit);
