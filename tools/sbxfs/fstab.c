/* `mount -t fuse.sbxfs STATE MNT` comes here through mount.fuse3, as `sbxfs STATE MNT -o OPTIONS`.
 */
#include "common/text.h"
#include "tools/sbxfs/command.h"

bool is_from_mount_fuse(int argc, char **argv)
{
    return argc == 5 && streq(argv[3], "-o") && *argv[2] == '/' &&
           (*argv[1] == '/' || streq(argv[1], "sbxfs") || streq(argv[1], "none"));
}

/* mount(8) and mount.fuse3 add these by themselves. The mount is nosuid and nodev regardless. */
static bool is_generic(const char *option)
{
    static const char generic[] =
        "rw|dev|nodev|suid|nosuid|exec|relatime|defaults|auto|noauto|nofail|_netdev";
    return !*option || after_prefix(option, "x-") ||
           parse_choice(option, generic, &(struct error){ 0 }) >= 0;
}

void translate_mount_fuse(char **argv, struct words *words)
{
    words_add(words, "sbxfs");
    words_add(words, "mount");
    if (*argv[1] == '/') {
        words_add(words, "--state");
        words_add(words, argv[1]);
    }
    cleanup_free char *options = xstrdup(argv[4]);
    for (char *rest = options, *option; (option = strsep(&rest, ","));) {
        const char *config = after_prefix(option, "config=");
        if (is_generic(option))
            continue;
        words_add(words, config ? "--config" : "-o");
        words_add(words, config ? config : option);
    }
    words_add(words, argv[2]);
}
