/*
 * Builds the .git directories that a sandbox gets. Each is made afresh rather than copied, so it
 * has only what branches, tags and the index lead to: no stash, reflog, hook or discarded object.
 */
#pragma once

#include "providers/projects/fingerprint.h"

/*
 * In the directory that keeps a project: a JSON array with an object for each repository.
 *
 *     place     where it is in the workspace, as in struct checkout
 *     git_dir   where git's own directory is in the workspace; absent if that is PLACE.git
 *     objects   the host's object directory; absent if the host does not have the same commits
 *     sha256    its object format
 *     pack      the hash in the name of the largest pack that it started with
 *     reftable  what struct sandbox_refs had under that name at the start, in hexadecimal
 *     tips      the ids that its refs started with
 */
#define REPOSITORIES_FILE "repositories"

/*
 * Makes STAGE/PLACE/.git for each of the selection's checkouts, and KEPT/REPOSITORIES_FILE.
 * `source` is the host's directory.
 */
int stage_histories(const struct selection *selection, const char *source, const char *stage,
                    const char *kept, struct fingerprint *fingerprint, struct error *err);
/* Adds to the fingerprint just what that would, and makes nothing. */
int fingerprint_histories(const struct selection *selection, struct fingerprint *fingerprint,
                          struct error *err);

/* Makes the object directory `objects` read from `lender` too, which git then never writes to. */
int borrow_objects(const char *objects, const char *lender, struct error *err);
