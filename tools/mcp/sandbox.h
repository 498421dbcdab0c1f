/* The one sandbox that a server works in: making it, and leaving nothing behind in it. */
#pragma once

#include "common/text.h"
#include "tools/sbxfs/cleaner.h"
#include "tools/sbxfs/tree.h"

#include <pthread.h>

struct served_sandbox {
    struct mount_place place;
    bool is_ours;        /* the server makes it, from `options` */
    struct buf options;  /* quoted words, each after a space */
    bool is_initialized; /* the client has sent `initialize` */
    char prefix[16];     /* starts the name of each of this server's runs and shells */
    _Atomic unsigned runs_made;

    pthread_mutex_t lock; /* held while the sandbox is made */
    bool is_made;
    struct cleaner cleaner; /* a process that calls served_end if this one is killed */
};

/* Call it before any thread is started. */
int served_begin(struct served_sandbox *sandbox, struct error *err);
/* Makes the sandbox if that is still to do. Clients start servers just to ask what they offer. */
int served_prepare(struct served_sandbox *sandbox, struct error *err);
/* Ends what the server started. Its own sandbox is destroyed, unless it is a changed project. */
int served_end(struct served_sandbox *sandbox, struct error *err);

void served_free(struct served_sandbox *sandbox);
#define cleanup_served __attribute__((cleanup(served_free)))
