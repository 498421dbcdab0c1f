/* What the files of the receiving end share. receive.c follows the sender through the tree. */
#pragma once

#include "common/transfer/wire.h"

struct receiver {
    struct wire *wire;
    bool is_survey;
    unsigned skipping;               /* how deep it is inside a folder that is left out */
    const struct folder *repository; /* the git directory that it is in, if that existed before */

    /* What the latest survey has found. */
    unsigned surveys;
    size_t surveyed;         /* regular files */
    struct buf held, wanted; /* a bit for each of those, as TRANSFER_HELD has them */
    bool wants_hashes;
    struct buf changes, refusals; /* lists of paths, each behind its transfer_note */
    size_t refused;
    bool force_helps;
    struct map *identical; /* paths of files whose contents equal the sender's */
    struct buf unwanted;   /* a list of the paths to delete, each directory after its entries */

    struct buf path, target; /* room for one of each */
};

/* survey.c: what becomes of each item. */

void receiver_free(struct receiver *receiver);
/* The path from the top of the tree, valid until the next call. */
const char *path_in_tree(struct receiver *receiver, const struct folder *folder, const char *name);
/* Whether the rules or the host's guard keep the item out. */
bool is_left_out(struct receiver *receiver, const struct folder *folder, const struct item *item);
/* Whether an open folder is a git directory that was there before the transfer. */
bool is_repository(const struct folder *folder);
void note_change(struct receiver *receiver, enum transfer_note note, const struct folder *folder,
                 const char *name);
/* Notes that `name` would change, or else the repository that it is in, unless the user forces. */
void note_refusal(struct receiver *receiver, enum transfer_note note, const struct folder *folder,
                  const char *name);

void survey_begin(struct receiver *receiver);
/* Gives the next regular file its bits. */
int survey_count_file(struct receiver *receiver, struct error *err);
/* `hash` is of the sender's contents, or 0. */
int survey_item(struct receiver *receiver, const struct folder *folder, const struct item *item,
                uint64_t hash, struct error *err);
/* Refuses the transfer, or answers the sender if it asks. Gives 1 if the answer wants hashes. */
int survey_end(struct receiver *receiver, bool is_asked, struct error *err);

/* Judges an item again as it arrives. Gives 1 to write it, 0 if it is there already, or -1. */
int admit(struct receiver *receiver, const struct folder *folder, const struct item *item,
          struct error *err);

/* delete.c: --delete. */

/* Notes the entries of `folder` that are not among the names in `sent`. */
int survey_extra_entries(struct receiver *receiver, const struct folder *folder, struct map *sent,
                         struct error *err);
/* Notes one entry. Gives 1 if all of it will go, 0 if some part is protected, or -1. */
int survey_extra_entry(struct receiver *receiver, const struct folder *folder, const char *name,
                       struct error *err);
/* Deletes what the survey noted. */
int delete_extra_entries(struct receiver *receiver, const struct folder *top, struct error *err);
