/* A git checkout on the host, as git itself describes it. Nothing here writes to it. */
#pragma once

#include "common/git/git.h"
#include "common/text.h"

struct checkout {
    char *place;  /* where it is in the project: empty, or a path that ends in a slash */
    char *dir;    /* the same on the host, absolute */
    char *top;    /* of its work tree */
    char *prefix; /* from `top` to `dir`: empty, or a path that ends in a slash */
    char *objects, *shallow, *exclude; /* those files of its repository, absolute */
    bool is_sha256;
    char *head;       /* the commit; NULL before the first */
    struct buf index; /* for index_next */
    struct checkout *next;
};

struct index_line {
    const char *path; /* from `dir` */
    const char *info; /* "MODE ID STAGE\tPATH", as git update-index --index-info reads it */
    bool is_submodule, is_unmerged;
    bool is_set_aside; /* the user has told git not to look at the file */
};

/* 1, or 0 if `dir` is in no checkout or is ignored there, or -1. */
int checkout_open(struct checkout *checkout, const char *dir, const char *place, struct error *err);
/* Runs git there, with the user's configuration. Status 1 is an answer. */
int checkout_ask(const struct checkout *checkout, const char *const *args, struct buf *answer,
                 struct error *err);
/* Takes the next line off a checkout's index. */
bool index_next(struct span *index, struct index_line *line);

/* The first line of what git said, as a string of its own. */
char *first_line(struct buf *answer);
