/*
 * A hash of everything that decides what a project's copy holds. A copy makes it from the very
 * facts that it goes by, so a checkout that changes meanwhile gives one that never comes up again.
 */
#pragma once

#include "common/hash.h"
#include "providers/projects/selection.h"

struct fingerprint {
    XXH3_state_t state;
    bool is_unreliable; /* a file that was copied could change and keep its times */
    bool may_wait;      /* for a file that has only just been changed */
    dev_t sound_device; /* the last whose file system was found to keep true change times */
};

void fingerprint_begin(struct fingerprint *fingerprint);
void fingerprint_add(struct fingerprint *fingerprint, struct span bytes);
void fingerprint_add_selection(struct fingerprint *fingerprint, const char *source,
                               const struct selection *selection);
void fingerprint_add_entry(struct fingerprint *fingerprint, struct span path,
                           const struct stat *st);
/*
 * Call it before the entry is read. `fd` is the entry if that is a regular file, and otherwise its
 * directory.
 */
void fingerprint_check_entry(struct fingerprint *fingerprint, int fd, const struct stat *st);
/* Adds the selection's entries as they are now, without reading them. */
int fingerprint_add_entries(struct fingerprint *fingerprint, const char *source,
                            const struct selection *selection, struct error *err);

/* The history is read by another process, so it has a fingerprint of its own until the end. */
void fingerprint_print(struct buf *out, const struct fingerprint *files,
                       const struct fingerprint *history);
