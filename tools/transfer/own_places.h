/* The directories of sbxfs itself on the host, which no transfer may enter from above. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

/* Notes those that lie below `top`, the host's end of a transfer. Fails if `top` is one of them. */
int own_places_find(const char *top, struct error *err);
/* If `path`, from that top, is one of them, a sentence that says which; otherwise NULL. */
const char *own_place_at(const char *path);
/* The list of their paths. */
struct span own_places(void);
