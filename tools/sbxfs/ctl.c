/* sbxfs ctl: `echo TEXT > FILE`, with the result or the error's sentence printed. */
#include "common/file.h"
#include "common/text.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/tree.h"

#include <fnmatch.h>
#include <stdio.h>

/* Only these, so that a slip cannot write into a workspace's file. */
static bool is_control_dir(const char *in_mount)
{
    static const char *const patterns[] = { "ctl", "*/*/ctl", "*/*/runs/*/ctl",
                                            "*/*/shells/*/ctl" };
    for_each_row (pattern, patterns)
        if (fnmatch(*pattern, in_mount, FNM_PATHNAME) == 0)
            return true;
    return false;
}

static int check_verb(const char *dir, const char *verb, struct error *err)
{
    cleanup_dir DIR *listing = opendir(dir);
    if (!listing)
        return explain_failure(dir, "", err);
    cleanup_buf struct buf verbs = { 0 };
    for (struct dirent *entry; (entry = next_entry(listing));) {
        if (streq(entry->d_name, verb))
            return 0;
        buf_printf(&verbs, "%s%s", verbs.len ? ", " : "", entry->d_name);
    }
    return error_set(err, ENOENT, "there is no verb '%.80s' here; there are %s", verb,
                     buf_string(&verbs));
}

/* One argument is the command as it stands. Several are its words, and each stays one word. */
static void join_command(char **args, int count, bool is_script, struct buf *command)
{
    for (int i = 0; i < count; i++) {
        if (i > 0)
            buf_putc(command, ' ');
        if (count == 1 || is_script)
            buf_puts(command, args[i]);
        else
            buf_quote(command, args[i]);
    }
}

int ctl_command(int argc, char **argv)
{
    next_option(argc, argv, "+:", NULL);
    expect_operands(argc, 1, INT_MAX);
    const char *name = argv[optind++];

    struct error err;
    struct mount_place file;
    if (find_place(name, &file, &err) < 0)
        return fail(&err);
    char *slash = strrchr(file.in_mount, '/');
    if (slash)
        *slash = '\0';
    if (!slash || !is_control_dir(file.in_mount))
        return fail(ERROR(
            EINVAL, "%s is not a control file, such as ctl/create or local/demo/ctl/kill", name));

    const char *dir = file.path, *verb = slash + 1;
    bool is_script = streq(verb, "run");
    cleanup_buf struct buf command = { 0 }, result = { 0 };
    join_command(argv + optind, argc - optind, is_script, &command);
    if (!is_script && strchr(buf_string(&command), '\n'))
        return fail(ERROR(EINVAL, "a command is one line, and this text has more"));
    if (check_verb(dir, verb, &err) < 0 ||
        control(dir, verb, buf_string(&command), &result, &err) < 0)
        return fail(&err);
    fputs(buf_string(&result), stdout);
    return 0;
}
