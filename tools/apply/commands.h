/* sbxfs diff and sbxfs apply. */
#pragma once

#define DIFF_USAGE "SANDBOX [--from CHECKPOINT] [--stat] [-- PATH...]"
#define DIFF_HELP                                                                                  \
    "      --from CHECKPOINT  compare with that, and not with base\n"                              \
    "      --stat             count the changed lines of each file\n"                              \
    "\nOn a terminal it is coloured and paged. Anywhere else it is a patch for 'git apply'.\n"

#define APPLY_USAGE "SANDBOX [DEST] [--from CHECKPOINT] [-p] [--dry-run] [--markers] [-- PATH...]"
#define APPLY_HELP                                                                                 \
    "      --from CHECKPOINT  bring the changes since that, and not since base\n"                  \
    "  -p, --patch            ask about each hunk\n"                                               \
    "      --ask              show the changes, and ask whether to apply them\n"                   \
    "  -n, --dry-run          list what would change, and change nothing\n"                        \
    "      --markers          apply what merges, and write conflicts into the files\n"             \
    "      --again            also bring what an earlier apply has brought\n"                      \
    "\nDEST is the sandbox's project if left out. Edits made there meanwhile are kept. Exits "     \
    "with\n"                                                                                       \
    "1 on a conflict, having changed nothing unless --markers, and with 3 if --ask was "           \
    "declined.\n"

enum {
    EXIT_DECLINED = 3 /* under --ask, the user has left some or all of the changes */
};

int diff_command(int argc, char **argv);
int apply_command(int argc, char **argv);
