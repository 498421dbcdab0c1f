/* What the command keeps in the state directory: the daemon's log and its process id. */
#pragma once

#include "common/error.h"

#include <sys/types.h>

/* $VARIABLE/sbxfs, or ~/FALLBACK/sbxfs; NULL if there is no home either. */
char *xdg_dir(const char *variable, const char *fallback);

off_t log_size(const char *state_dir);
/* Copies the log to standard error. */
void log_show_from(const char *state_dir, off_t offset);

/* Locks daemon.pid, so that racing `mount` commands take turns. Gives its descriptor. */
int pid_file_lock(const char *state_dir, struct error *err);
/* Records this process, and ends its turn. */
void pid_file_claim(int fd);
/* Says that this process has ended well. */
void pid_file_clear(const char *state_dir);
/* The last daemon, unless it has ended well: then 0. */
pid_t pid_file_read(const char *state_dir);
