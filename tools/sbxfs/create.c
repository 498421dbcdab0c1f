/* sbxfs create and sbxfs fork */
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/new_sandbox.h"
#include "tools/sbxfs/target.h"

#include <stdio.h>

/* With `as_json` it prints their info, as an array unless `is_single`. */
static int print_made(const char *mount, const struct words *names, bool as_json, bool is_single)
{
    json_auto_t *infos = json_array();
    struct error err;
    for (size_t i = 0; i < names->count; i++) {
        cleanup_free char *dir = xasprintf("%s/%s", mount, names->word[i]);
        if (!as_json)
            puts(names->word[i]);
        else if (json_array_append_new(infos, read_json(dir, "info", &err)) < 0)
            return fail(&err);
    }
    if (as_json)
        print_json(is_single ? json_array_get(infos, 0) : infos);
    return 0;
}

/* Gives whether --json was among them. */
static bool read_options(int argc, char **argv, struct buf *options)
{
    static const struct option names[] = {
        { "json", no_argument, NULL, 'j' },
        { "option", required_argument, NULL, 'o' },
        { 0 },
    };
    bool as_json = false;
    for (int option; (option = next_option(argc, argv, ":o:", names)) != -1;) {
        as_json |= option == 'j';
        if (option == 'o')
            sandbox_option_add(options, optarg);
    }
    return as_json;
}

/* A provider alone, or nothing, leaves the name to us. */
static int choose_place(const char *named, const char *hint, struct mount_place *sandbox,
                        struct error *err)
{
    if (find_place(named ? named : "local/", sandbox, err) < 0)
        return -1;
    if (named && strchr(sandbox->in_mount, '/'))
        return find_sandbox_place(named, sandbox, err);
    cleanup_free char *name =
        invent_sandbox_name(named && *sandbox->in_mount ? sandbox->in_mount : "local", hint);
    cleanup_free char *path = xasprintf("%s/%s", sandbox->mount.path, name);
    return find_sandbox_place(path, sandbox, err);
}

int create_command(int argc, char **argv)
{
    cleanup_buf struct buf options = { 0 };
    cleanup_free char *project = NULL;
    bool as_json = read_options(argc, argv, &options);
    const char *named = optind < argc && !strchr(argv[optind], '=') ? argv[optind++] : NULL;
    for (; optind < argc; optind++) {
        if (!project && after_prefix(argv[optind], "project="))
            project = realpath(after_prefix(argv[optind], "project="), NULL);
        sandbox_option_add(&options, argv[optind]);
    }
    struct error err;
    struct mount_place sandbox;
    if (choose_place(named, project ? project : "", &sandbox, &err) < 0 ||
        create_sandbox(&sandbox, buf_span(&options), &err) < 0)
        return fail(&err);
    cleanup_words struct words made = { 0 };
    words_add(&made, sandbox.in_mount);
    return print_made(sandbox.mount.path, &made, as_json, true);
}

int fork_command(int argc, char **argv)
{
    cleanup_buf struct buf options = { 0 }, command = { 0 };
    bool as_json = read_options(argc, argv, &options);
    expect_operands(argc, 2, INT_MAX);
    struct error err;
    struct mount_place source;
    if (find_sandbox_around(argv[optind++], &source, &err) < 0)
        return fail(&err);
    cleanup_free char *prefix = xstrndup(source.in_mount, strcspn(source.in_mount, "/") + 1);
    cleanup_words struct words made = { 0 };
    for (; optind < argc; optind++) {
        if (strchr(argv[optind], '=')) {
            sandbox_option_add(&options, argv[optind]);
            continue;
        }
        const char *name = after_prefix(argv[optind], prefix) ?: argv[optind];
        if (check_name("sandbox", name, &err) < 0)
            return fail(strchr(name, '/')
                            ? ERROR(EINVAL, "a copy of %s is in %s too", source.in_mount, prefix)
                            : &err);
        cleanup_free char *path = xasprintf("%s%s", prefix, name);
        words_add(&made, path);
        buf_printf(&command, "%s ", name);
    }
    if (!made.count)
        usage_error("give a name for each copy");
    buf_add_span(&command, buf_span(&options));
    if (control(source.path, "ctl/fork", buf_string(&command), NULL, &err) < 0)
        return fail(&err);
    return print_made(source.mount.path, &made, as_json, false);
}
