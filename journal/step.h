/*
 * A step is a few writes below the state directory that happen together, whenever the daemon is
 * killed. It is copied to the `redo` file first, and the next start does the last step again.
 * There is one step at a time: add its writes, fill their buffers, and commit.
 */
#pragma once

#include "common/pack.h"

/* At `offset` of a file that exists. `fd` saves opening it, and may be -1. */
struct buf *step_write(const char *path, int fd, uint64_t offset);
/* A whole file, atomically. */
struct buf *step_replace(const char *path);
/* For the write just added: how to make its bytes again, to be saved in place of a bulky copy. */
struct buf *step_recipe(void);
/*
 * Makes the replacement just added a condition of the writes after it. With `must_fit`, the file is
 * overwritten in place if the disk has no room for a second copy; it must be JSON, as it is padded
 * with spaces.
 */
void step_require(bool must_fit);
/* Gives the write just added some bits, by which step_missed reports it. */
void step_tag(unsigned bits);
/* Does all that it can, and gives the first failure. An append that fails leaves nothing. */
int step_commit(struct error *err);
/*
 * These describe the last step: the tags of the writes that were not made, and whether a required
 * write failed.
 */
unsigned step_missed(void);
bool step_was_refused(void);

/*
 * Call this before files are moved or removed. Otherwise a mount after a crash could repeat the
 * last step on new files of the same names.
 */
void step_forget(void);
typedef void remake_fn(struct reader *recipe, struct buf *bytes);
int step_recover(remake_fn *remake, struct error *err);
