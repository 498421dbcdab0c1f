/* One transfer: the host's half of common/transfer, over a sandbox's .transfer file. */
#pragma once

#include "common/transfer/wire.h"
#include "tools/sbxfs/tree.h"

struct exchange {
    const struct mount_place *sandbox;
    enum transfer_direction direction;
    const char *local, *remote;
    struct wire wire; /* the caller fills in the rules, the guard and the callbacks */
};

/* If a signal stops it, it clears away the file that it was writing and dies of that signal. */
int exchange_run(struct exchange *exchange, struct error *err);
