/*
 * When a file's change time can be trusted to move with its next change. Three things must hold:
 * the time is settled, the file system is not in memory, and the file has no writer.
 */
#pragma once

#include "common/file.h"

#include <sys/statfs.h>

/* Longer than a tick of the clock that the file's times come from. */
int64_t change_time_tick_ns(const struct stat *st);
/* A second change within one tick would leave the time as it is. */
bool change_time_is_settled(const struct stat *st);
/* Sleeps until all earlier changes are settled, unless their file system counts whole seconds. */
void change_times_settle(void);

/* In memory, a page that was read through a shared mapping can be written with no time moving. */
bool is_in_memory(const struct statfs *system);

/*
 * Elsewhere the first write to a mapped page moves the times, but later ones may not. This gives 1
 * if anyone has the file open or mapped for writing, 0 if not, and -1 if the kernel does not say.
 * On an overlay it overlooks a mapping whose descriptor has been closed.
 */
int file_has_writer(int fd);
