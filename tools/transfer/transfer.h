#pragma once

#define TRANSFER_HELP                                                                              \
    "      --exclude GLOB  leave out what matches, as in .gitignore; may be repeated\n"            \
    "      --gitignore     leave out .git and what git ignores\n"                                  \
    "      --delete        remove what only the destination has, unless it is left out\n"          \
    "  -n, --dry-run       list what would change, and change nothing\n"                           \
    "  -f, --force         replace newer files, and change a .git that the destination has\n"      \
    "\nPATH starts from the workspace, and is the workspace if left out. A directory's contents\n" \
    "are merged into the destination. Files with the same size, time and mode are skipped.\n"

int push_command(int argc, char **argv);
int pull_command(int argc, char **argv);
