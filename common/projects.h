/*
 * What the daemon's worker processes say to the helper's about projects and diffs. Each channel
 * carries messages of common/pack.h, and each path starts from the top of the workspace.
 */
#pragma once

#include <strings.h>
#include <sys/stat.h>

/* The checkpoint that is taken as soon as a project has been copied in. */
#define PROJECT_BASE "base"

/*
 * Fills the workspace, and takes checkpoint PROJECT_BASE. If anything fails, the helper removes
 * what it has made. A directory may be sent again, to add to it.
 *
 *     host     NAMES tree... END
 *     tree  =  ITEM(directory) tree... END | ITEM(regular) BYTES... END | ITEM(other)
 */
#define SERVICE_PROJECT "project"

/*
 * string checkpoint, string a later checkpoint, or "" for the workspace, u32 whether to name the
 * workspace's repositories, which an older helper never does. The host decides what is ignored, so
 * the helper enters a new directory only when it is asked to:
 *
 *     helper   (CHANGE | RULES | REPOSITORY)... END
 *     host     EXPAND               answered as above, any number of times
 *     host     FETCH
 *     helper   DATA... VERSION      twice for each change: as it was, and as it is
 */
#define SERVICE_COMPARE "compare"

/* The host sends READ any number of times, and each is answered with (FILE DATA...)... END. */
#define SERVICE_READ_FILES "read-files"

enum project_message {
    PROJECT_NAMES = 1, /* a list of the names at the top of the tree */
    /* string path, then u32 mode and u64 size as it was, and again as it is. Changes are numbered
     * from 0. One whose new mode is S_IFDIR stands for a new directory that was not entered.
     * Last is a u32: ignore rules judge that many bytes of the path, so 0 if git tracks it. */
    PROJECT_CHANGE,
    PROJECT_RULES,   /* string directory, ending in a slash or empty; bytes its ignore rules */
    PROJECT_EXPAND,  /* u32 the number of a change, repeated */
    PROJECT_FETCH,   /* the same */
    PROJECT_DATA,    /* bytes of a file, or the target of a link */
    PROJECT_VERSION, /* u32 the mode of the file that the data came from */
    /* string directory, string a prefix of names to leave out or "", then a list of names in that
     * directory. It asks for every regular file at or below those names. One step of a name, but
     * not the first or last, may be "*", for which an older helper finds nothing. */
    PROJECT_READ,
    PROJECT_FILE, /* string path from that directory */
    PROJECT_END, /* after BYTES: u64 the size of the file, which may have shrunk or end in a hole */
    PROJECT_ITEM,  /* as in common/transfer/item.h */
    PROJECT_BYTES, /* u64 offset; the rest is data */
    /* string a directory below the top that has a .git, ending in a slash; string the text of that
     * .git if it is a file, or else "". */
    PROJECT_REPOSITORY,
};

enum {
    PROJECT_CHANGES_MAX = 1000000, /* so that FETCH fits in a message */
    PROJECT_RULES_MAX = 1 << 20,   /* the bytes of one file of ignore rules */
};

/* The mode that git would record for a file or a link, or 0 for anything else. */
static inline mode_t git_mode(mode_t mode)
{
    if (S_ISREG(mode))
        return S_IFREG | (mode & S_IXUSR ? 0755 : 0644);
    return S_ISLNK(mode) ? S_IFLNK : 0;
}

/* Git refuses a patch that has this name in any letter case. */
static inline int is_dot_git(const char *name)
{
    return strcasecmp(name, ".git") == 0;
}
