/* The sandbox's settings, which open every session, and what can be measured from inside it. */
#include "common/file.h"
#include "common/helper_features.h"
#include "common/text.h"
#include "providers/guest/guest.h"

#include <sys/utsname.h>

void load_environment(void)
{
    read_file(guest.dir, GUEST_ENV, MUX_ARGS_MAX, &guest.env);
}

static int save_environment(struct span env, struct error *err)
{
    if (replace_file(guest.dir, GUEST_ENV, env, 0600) < 0)
        return error_errno(err, "cannot save the environment in %s", guest.path);
    buf_clear(&guest.env);
    buf_add_span(&guest.env, env);
    return 0;
}

static bool has_namesake(struct span list, const char *variable)
{
    for (const char *each; (each = list_next(&list));)
        if (strncmp(each, variable, strcspn(variable, "=") + 1) == 0)
            return true;
    return false;
}

void variables_service(struct channel *channel, struct reader *args)
{
    struct span given = get_bytes(args), kept = buf_span(&guest.env);
    if (refuse_bad_args(channel, args))
        return;
    cleanup_buf struct buf all = { 0 };
    for (const char *variable; (variable = list_next(&kept));)
        if (!has_namesake(given, variable))
            list_add(&all, variable);
    buf_add_span(&all, given);
    struct error err;
    if (all.len > MUX_ARGS_MAX)
        channel_close(channel, ERROR(E2BIG, "the environment would be too large"), NO_BYTES);
    else
        channel_close(channel, save_environment(buf_span(&all), &err) < 0 ? &err : NULL, NO_BYTES);
}

/* An empty or relative path starts from where the helper was started. */
static int choose_workspace(const char *path, struct error *err)
{
    const char *home = getenv("HOME");
    bool is_in_home = home && (streq(path, "~") || after_prefix(path, "~/"));
    cleanup_free char *wanted =
        is_in_home ? xasprintf("%s%s", home, path + 1) : xstrdup(*path ? path : ".");
    cleanup_free char *found = NULL;
    struct stat st;
    if (make_dirs(AT_FDCWD, wanted, 0777) < 0 || !(found = realpath(wanted, NULL)) ||
        stat(found, &st) < 0)
        return error_errno(err, "cannot make the workspace %s", wanted);
    if (!S_ISDIR(st.st_mode))
        return error_set(err, EINVAL, "the workspace %s is not a directory", wanted);
    set_string(&guest.workspace, found);
    return 0;
}

static void add_fact(struct buf *facts, const char *key, struct span value)
{
    buf_printf(facts, "%s=%.*s%c", key, (int)value.len, value.data, '\0');
}

static void measure_process(struct buf *facts)
{
    static const struct {
        const char *label, *key;
    } wanted[] = {
        { "CapEff:", "capabilities" },
        { "NoNewPrivs:", "no_new_privs" },
        { "Seccomp:", "seccomp" },
    };
    cleanup_buf struct buf status = { 0 };
    read_file(AT_FDCWD, "/proc/self/status", MIB, &status);
    struct span rest = span_of(buf_string(&status)), line;
    while (text_next_line(&rest, &line))
        for_each_row (row, wanted)
            if (after_prefix(line.data, row->label))
                add_fact(facts, row->key, text_trim(span_after(line, strlen(row->label))));
    buf_printf(facts, "uid=%u%c", (unsigned)geteuid(), '\0');
}

static void measure_network(struct buf *facts)
{
    cleanup_buf struct buf devices = { 0 };
    cleanup_buf struct buf names = { 0 };
    if (read_file(AT_FDCWD, "/proc/self/net/dev", MIB, &devices) < 0)
        return;
    struct span rest = buf_span(&devices), line;
    while (text_next_line(&rest, &line)) {
        const char *colon = memchr(line.data, ':', line.len);
        if (!colon)
            continue;
        buf_puts(&names, names.len ? " " : "");
        buf_add_span(&names, text_trim((struct span){ line.data, (size_t)(colon - line.data) }));
    }
    add_fact(facts, "interfaces", buf_span(&names));
}

static void measure(struct buf *facts)
{
    struct utsname system;
    if (uname(&system) == 0) {
        add_fact(facts, "kernel", span_of(system.release));
        add_fact(facts, "architecture", span_of(system.machine));
    }
    measure_process(facts);
    measure_network(facts);
    cleanup_buf struct buf map = { 0 };
    if (read_file(AT_FDCWD, "/proc/self/uid_map", MIB, &map) == 0)
        add_fact(facts, "user_namespace",
                 span_of(strstr(buf_string(&map), " 4294967295") ? "no" : "yes"));
}

void setup_service(struct channel *channel, struct reader *args)
{
    const char *workspace = get_string(args);
    uint64_t open_files = get_u64(args), file_size = get_u64(args), processes = get_u64(args);
    bool replaces_env = get_u8(args);
    struct span env = get_bytes(args);
    if (refuse_bad_args(channel, args))
        return;

    /* A second mount that names no workspace attaches to the one in use. */
    struct error err;
    if (((*workspace || !guest.workspace) && choose_workspace(workspace, &err) < 0) ||
        (replaces_env && save_environment(env, &err) < 0)) {
        channel_close(channel, &err, NO_BYTES);
        return;
    }
    guest.run_limits.open_files = open_files;
    guest.run_limits.file_size = file_size;
    guest.run_limits.processes = processes;

    cleanup_buf struct buf facts = { 0 };
    cleanup_buf struct buf features = { 0 };
    cleanup_buf struct buf result = { 0 };
    measure(&facts);
    features_list(&features);
    put_string(&result, guest.workspace);
    put_bytes(&result, buf_span(&facts));
    put_bytes(&result, buf_span(&features));
    channel_close(channel, NULL, buf_span(&result));
}
