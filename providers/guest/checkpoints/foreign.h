/*
 * What lies below the workspace without belonging to it: mounts such as volumes, the files of other
 * sandboxes on the same machine, and a daemon's state directory. Checkpoints neither save, compare
 * nor restore these, because they are someone else's work.
 */
#pragma once

#include "common/transfer/folder.h"

/* Which of a directory's entries are foreign because of what the directory is. */
enum folder_kind {
    FOLDER_ORDINARY,
    FOLDER_OF_HELPER, /* another sandbox's helper keeps its files here */
    FOLDER_OF_DAEMON, /* a state directory, all of which is foreign */
};

/* Goes by the names in a scan that has just begun. */
enum folder_kind classify_folder(const struct scan *scan);
bool is_foreign(const struct folder *folder, enum folder_kind kind, const char *name);
