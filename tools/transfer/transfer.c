/* sbxfs push and pull: their options, and what they tell the user. */
#include "tools/transfer/transfer.h"

#include "common/protocol.h"
#include "common/transfer/map.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/scratch.h"
#include "tools/sbxfs/visible.h"
#include "tools/transfer/exchange.h"
#include "tools/transfer/git_guard.h"
#include "tools/transfer/ignored.h"
#include "tools/transfer/own_places.h"
#include "tools/transfer/progress.h"

#include <stdio.h>

enum {
    IGNORE_FILE_LIMIT = 16 * MIB
};

static void say_left_out(const char *path, const char *why)
{
    cleanup_buf struct buf shown = { 0 };
    add_visible_path(&shown, path);
    progress_hide();
    fprintf(stderr, "sbxfs: left out %s: %s\n", buf_string(&shown), why);
}

static void say_note(enum transfer_note note, const char *path)
{
    static const struct {
        enum transfer_note note;
        const char *why;
    } refusals[] = {
        { NOTE_NEWER, "the destination's file is newer" },
        { NOTE_REPOSITORY, "this would change a git repository that the destination has" },
        { NOTE_NOT_EMPTY, "Directory not empty, so a file cannot take its place" },
    };
    progress_hide();
    for_each_row (refusal, refusals)
        if (refusal->note == note)
            say_of_path(path, refusal->why);
    if (note == NOTE_ADD || note == NOTE_REPLACE || note == NOTE_DELETE) {
        cleanup_buf struct buf shown = { 0 };
        add_visible_path(&shown, path);
        printf("%c %s\n", note, buf_string(&shown));
    }
}

/* Splits SANDBOX[:PATH], and gives the path. The mount's own path may have colons too. */
static const char *find_remote(const char *operand, struct mount_place *sandbox, struct error *err)
{
    struct error later;
    for (const char *end = strchrnul(operand, ':');; end = strchrnul(end + 1, ':'), err = &later) {
        cleanup_free char *name = xstrndup(operand, (size_t)(end - operand));
        if (find_sandbox(name, sandbox, err) == 0)
            return end[0] && end[1] ? end + 1 : ".";
        if (!*end)
            return NULL;
    }
}

/* The folders of the workspace above the remote path have ignore rules for it too. */
static int copy_rules_above(const struct exchange *exchange, const char *top, struct error *err)
{
    const char *remote = exchange->remote;
    for (const char *end = remote; end; end = strchr(end, '/') ? strchr(end, '/') + 1 : NULL) {
        int len = (int)(end - remote);
        cleanup_free char *dir = xasprintf("%s/%.*s", top, len, remote);
        cleanup_free char *to = xasprintf("%s.gitignore", dir);
        cleanup_free char *from =
            xasprintf("%s/workspace/%.*s.gitignore", exchange->sandbox->path, len, remote);
        cleanup_buf struct buf text = { 0 };
        struct stat st;
        if (lstat(from, &st) < 0 || !S_ISREG(st.st_mode) || access(to, F_OK) == 0)
            continue;
        if (read_file(AT_FDCWD, from, IGNORE_FILE_LIMIT, &text) < 0 ||
            swap_file(AT_FDCWD, to, buf_span(&text), 0600) < 0)
            return error_errno(err, "cannot copy %s", from);
    }
    return 0;
}

static void say_nothing(const char *path, const char *why)
{
}

static struct map *tracked_in_sandbox;

static void take_tracked(enum transfer_note note, const char *path)
{
    if (note == NOTE_TRACKED && !map_find(tracked_in_sandbox, span_of(path)))
        map_add(&tracked_in_sandbox, span_of(path), NO_BYTES);
}

/* Lists an ignored path, or if git tracks something there, only the untracked parts below it. */
static void list_untracked(const char *outline, const char *path, struct buf *paths)
{
    if (!map_find(tracked_in_sandbox, span_of(path))) {
        list_add(paths, path);
        return;
    }
    cleanup_free char *whole = xasprintf("%s%s", outline, path);
    struct stat st;
    cleanup_dir DIR *dir = lstat(whole, &st) == 0 && S_ISDIR(st.st_mode) ? opendir(whole) : NULL;
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        cleanup_free char *below = xasprintf("%s/%s", path, entry->d_name);
        if (is_plain_name(entry->d_name))
            list_untracked(outline, below, paths);
    }
}

/* Pulls the names in the remote tree, with only its .gitignore files whole, for git to read. */
static int list_ignored_in_sandbox(const struct exchange *exchange, struct buf *paths,
                                   struct error *err)
{
    const char *remote = exchange->remote;
    bool is_in_workspace = !strchr("/~", *remote) && !strstr(remote, "..");
    cleanup_free char *top = scratch_path(err);
    if (!top)
        return -1;
    cleanup_free char *dir = xasprintf("%s/%s/", top, is_in_workspace ? remote : ".");
    cleanup_free char *as_folder = xasprintf("%s/", remote);
    struct exchange outline = { exchange->sandbox, TRANSFER_PULL, dir, as_folder };
    outline.wire.left_out = say_nothing;
    outline.wire.noted = take_tracked;
    outline.wire.rules.flags = TRANSFER_OUTLINE | TRANSFER_FORCE;
    for (size_t i = 0; i < exchange->wire.rules.excluded.count; i++)
        rules_add(&outline.wire.rules, RULE_EXCLUDE, exchange->wire.rules.excluded.word[i]);
    int result = exchange_run(&outline, err);
    wire_free(&outline.wire);
    if (result < 0)
        return err->code == ENOENT || err->code == ENOTDIR ? 0 : -1;
    if (is_in_workspace && copy_rules_above(exchange, top, err) < 0)
        return -1;
    cleanup_buf struct buf covered = { 0 };
    if (list_ignored_by_files(top, dir, &covered, err) < 0)
        return -1;
    struct span rest = buf_span(&covered);
    for (const char *path; (path = list_next(&rest));)
        list_untracked(dir, path, paths);
    return 0;
}

static void add_paths(struct transfer_rules *rules, enum transfer_rule kind, struct span paths)
{
    for (const char *path; (path = list_next(&paths));)
        rules_add(rules, kind, path);
}

/* What the source ignores is not copied, and what the destination ignores is not deleted. */
static int add_ignored(struct exchange *exchange, struct error *err)
{
    struct transfer_rules *rules = &exchange->wire.rules;
    bool is_push = exchange->direction == TRANSFER_PUSH, deletes = rules->flags & TRANSFER_DELETE;
    rules_add(rules, RULE_EXCLUDE, ".git");
    cleanup_buf struct buf here = { 0 };
    cleanup_buf struct buf there = { 0 };
    if (((is_push || deletes) && list_ignored(exchange->local, &here, err) < 0) ||
        ((!is_push || deletes) && list_ignored_in_sandbox(exchange, &there, err) < 0))
        return -1;
    add_paths(rules, is_push ? RULE_SKIP : RULE_KEEP, buf_span(&here));
    add_paths(rules, is_push ? RULE_KEEP : RULE_SKIP, buf_span(&there));
    return 0;
}

/* Gives NULL if the sandbox has trust=git, and otherwise the source's absolute path inside it. */
static char *find_untrusted_source(const struct exchange *exchange)
{
    cleanup_json json_t *info = read_json(exchange->sandbox->path, "info", &(struct error){ 0 });
    const char *remote = exchange->remote, *workspace = dig_text(info, "workspace");
    if (streq(dig_text(info, "options.trust"), "git"))
        return NULL;
    char *path = *remote == '/'       ? xstrdup(remote)
                 : streq(remote, ".") ? xstrdup(workspace)
                                      : xasprintf("%s/%s", workspace, remote);
    for (size_t len = strlen(path); len && path[len - 1] == '/';)
        path[--len] = '\0';
    return path;
}

/* Gives whether --gitignore is among them. */
static bool read_options(int argc, char **argv, struct transfer_rules *rules)
{
    static const struct option names[] = {
        { "exclude", required_argument, NULL, 'x' }, { "gitignore", no_argument, NULL, 'g' },
        { "delete", no_argument, NULL, 'd' },        { "dry-run", no_argument, NULL, 'n' },
        { "force", no_argument, NULL, 'f' },         { 0 },
    };
    bool obeys_gitignore = false;
    for (int option; (option = next_option(argc, argv, ":nf", names)) != -1;) {
        if (option == 'x' && (!optarg[strspn(optarg, "/")] || *optarg == '!'))
            usage_error("--exclude needs a pattern of what to leave out, such as '*.o' or /build");
        if (option == 'x')
            rules_add(rules, RULE_EXCLUDE, optarg);
        obeys_gitignore |= option == 'g';
        rules->flags |= option == 'd'   ? TRANSFER_DELETE
                        : option == 'n' ? TRANSFER_DRY_RUN
                        : option == 'f' ? TRANSFER_FORCE
                                        : 0;
    }
    expect_operands(argc, 2, 2);
    if (!*argv[optind] || !*argv[optind + 1])
        usage_error("an argument is empty");
    return obeys_gitignore;
}

static int transfer(struct exchange *exchange, const char *operand, bool obeys_gitignore,
                    struct error *err)
{
    static struct transfer_guard guard;
    static struct mount_place sandbox;
    struct wire *wire = &exchange->wire;
    exchange->sandbox = &sandbox;
    if (!(exchange->remote = find_remote(operand, &sandbox, err)) ||
        own_places_find(exchange->local, err) < 0 ||
        (obeys_gitignore && add_ignored(exchange, err) < 0))
        return -1;
    cleanup_free char *untrusted =
        exchange->direction == TRANSFER_PULL ? find_untrusted_source(exchange) : NULL;
    git_guard_begin(untrusted, exchange->local);
    if (untrusted)
        guard = (struct transfer_guard){ NULL, git_guard_rejects, git_guard_rewrites,
                                         git_guard_inspect };
    guard.bars = own_places().len ? own_place_at : NULL;
    wire->guard = &guard;
    wire->left_out = say_left_out;
    wire->noted = say_note;
    if (wire->rules.flags & TRANSFER_DRY_RUN)
        return exchange_run(exchange, err);
    wire->progressed = progress_show;
    progress_begin();
    if (exchange_run(exchange, err) < 0)
        return -1;
    progress_end(&wire->tally);
    return 0;
}

static int transfer_command(int argc, char **argv, enum transfer_direction direction)
{
    struct exchange exchange = { .direction = direction };
    struct error err;
    bool obeys_gitignore = read_options(argc, argv, &exchange.wire.rules);
    bool is_push = direction == TRANSFER_PUSH;
    exchange.local = argv[optind + !is_push];
    int result = transfer(&exchange, argv[optind + is_push], obeys_gitignore, &err);
    wire_free(&exchange.wire);
    return result < 0 ? fail(&err) : 0;
}

int push_command(int argc, char **argv)
{
    return transfer_command(argc, argv, TRANSFER_PUSH);
}

int pull_command(int argc, char **argv)
{
    return transfer_command(argc, argv, TRANSFER_PULL);
}
