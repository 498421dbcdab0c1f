/* With the checkout itself, this is all that a sandbox's repository is made from but the objects.
 */
#pragma once

#include "providers/projects/fingerprint.h"
#include "providers/projects/settings.h"

struct history_facts {
    struct git_settings settings;
    struct buf refs;     /* a line of "ID NAME TARGET" for each; none for a subdirectory */
    struct buf branch;   /* a line, unless HEAD is detached */
    struct buf shallow;  /* the text of that file */
    struct buf filtered; /* from list_filtered */
};

/* Also adds them, and the checkout, to the fingerprint. */
int facts_read(struct history_facts *facts, const struct selection *selection,
               const struct checkout *checkout, struct fingerprint *fingerprint, struct error *err);
void facts_free(struct history_facts *facts);
#define cleanup_facts __attribute__((cleanup(facts_free)))
