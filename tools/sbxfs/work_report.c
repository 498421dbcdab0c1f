#include "tools/sbxfs/work_report.h"

#include "common/file.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/subprocess.h"
#include "tools/sbxfs/visible.h"

#include <stdio.h>

enum {
    HOSTS_SHOWN = 10,
    REPOSITORIES_SHOWN = 20,
    REFS_MAX = 100 * KIB, /* they go back in as one argument */
};

/* Git runs inside, since on the host it would obey the sandbox's configuration. */
static int run_script(const struct mount_place *sandbox, const char *script, const char *argument,
                      struct buf *output)
{
    return subprocess_run((const char *const[]){ "run", "--no-record", "--timeout", "30s",
                                                 sandbox->path, "--", "sh", "-c", script, "sh",
                                                 argument, NULL },
                          output);
}

void history_note(const struct mount_place *sandbox, struct buf *refs)
{
    static const char script[] = "git rev-parse -q --verify HEAD; git for-each-ref "
                                 "--format='%(objectname) %(refname)' refs/heads refs/tags";
    if (run_script(sandbox, script, "", refs) != 0)
        buf_clear(refs);
    while (refs->len > REFS_MAX || (refs->len && refs->data[refs->len - 1] != '\n'))
        refs->len--;
}

void history_describe(const struct mount_place *sandbox, const char *refs, struct buf *lines)
{
    static const char script[] =
        "command -v git >/dev/null && [ -e .git ] || exit 0\n"
        "printf %s \"$1\" | sed 's/ .*//; s/^/^/' | git log -50 --no-show-signature "
        "--ignore-missing --format='commit %h %s' --exclude=refs/stash --exclude='refs/notes/*' "
        "--all --stdin --not --remotes\n"
        "git for-each-ref --format='%(refname)' refs/heads refs/tags | while read -r ref; do\n"
        "    case $1 in *\" $ref\n\"*) ;; *) echo \"$ref\" ;; esac\n"
        "done | sed 's,^refs/heads/,branch ,; s,^refs/tags/,tag ,; 50q'\n"
        "git stash list -50 --format='stash %gs'; exit 0";
    cleanup_buf struct buf said = { 0 };
    if (run_script(sandbox, script, refs, &said) != 0)
        buf_puts(&said, "git could not be asked whether there are any\n");
    struct span rest = buf_span(&said), line;
    while (text_next_line(&rest, &line)) {
        buf_puts(lines, "  ");
        add_visible_text(lines, line);
        buf_putc(lines, '\n');
    }
}

void history_add_objects(const struct words *git_dirs, struct buf *lines)
{
    const bool is_top_described = lines->len > 0;
    for (size_t i = 0; i < MIN(git_dirs->count, REPOSITORIES_SHOWN); i++) {
        if (is_top_described && streq(git_dirs->word[i], ".git"))
            continue;
        buf_puts(lines, "  objects in ");
        add_visible_text(lines, span_of(git_dirs->word[i]));
        buf_puts(lines, ", from a commit, a stash, a fetch or 'git add'\n");
    }
    if (git_dirs->count > REPOSITORIES_SHOWN)
        buf_printf(lines, "  objects in %zu more repositories\n",
                   git_dirs->count - REPOSITORIES_SHOWN);
}

/* The sandbox chose the name, and the user may paste it into a shell. */
static bool is_plain_host(const char *host)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:";
    return *host && !host[strspn(host, plain)];
}

static void add_rule(struct words *rules, const json_t *visit)
{
    const char *host = dig_text(visit, "host");
    int port = (int)dig_number(visit, "port", 0);
    if (!streq(dig_text(visit, "verdict"), "refused") || !is_plain_host(host))
        return;
    cleanup_free char *rule = port == 80 || port == 443 ? xstrdup(host)
                              : strchr(host, ':')       ? xasprintf("[%s]:%d", host, port)
                                                        : xasprintf("%s:%d", host, port);
    if (rules->count < HOSTS_SHOWN &&
        word_index(rule, (const char *const *)rules->word, rules->count) < 0)
        words_add(rules, rule);
}

void say_refused_connections(const struct mount_place *sandbox)
{
    cleanup_free char *journal = read_value(sandbox->path, "journal/network", &(struct error){ 0 });
    cleanup_words struct words rules = { 0 };
    struct span rest = span_of(journal ? journal : ""), line;
    while (text_next_line(&rest, &line)) {
        json_auto_t *visit = json_loadb(line.data, line.len, 0, NULL);
        add_rule(&rules, visit);
    }
    for (size_t i = 0; i < rules.count; i++)
        say("a connection to %s was refused; if you trust it, add -o allow=%s", rules.word[i],
            rules.word[i]);
    if (rules.count)
        say("%s/journal/network has the reasons", sandbox->path);
}

static void say_if_unused(const char *key, const char *rule, const char *reaches)
{
    const char *plain = after_prefix(rule, "http://"), *host = plain ? plain : rule;
    const char *port = after_prefix(host, "localhost:") ?: after_prefix(host, "127.0.0.1:");
    if (!port)
        return;
    cleanup_free char *target = xasprintf(":%.*s\n", (int)strspn(port, "0123456789"), port);
    if (!strstr(reaches, target))
        say("%s=%s is not enough for a server on this machine: add -o reach=%s", key, rule, port);
    if (!plain && !streq(key, "allow"))
        say("if that server has no TLS, write -o %s=http://%s", key, rule);
}

void say_unused_loopback_rules(const struct mount_place *sandbox)
{
    json_auto_t *info = read_json(sandbox->path, "info", &(struct error){ 0 });
    cleanup_free char *listed = read_value(sandbox->path, "reaches", &(struct error){ 0 });
    cleanup_free char *reaches = xasprintf("%s\n", listed ? listed : "");
    const char *key;
    json_t *value;
    json_object_foreach (dig(info, "options"), key, value) {
        if (!streq(key, "allow") && !after_prefix(key, "secret."))
            continue;
        size_t count = json_is_array(value) ? json_array_size(value) : 1;
        for (size_t i = 0; i < count; i++) {
            cleanup_free char *rules =
                xstrdup(json_string_value(json_array_get(value, i) ?: value) ?: "");
            for (char *rest = rules, *rule; (rule = strsep(&rest, ", "));)
                say_if_unused(key, rule, reaches);
        }
    }
}

void say_how_to_go_on(const struct mount_place *sandbox)
{
    static const char *const steps[][2] = {
        { "diff ", "read its changes" },
        { "apply", "merge them into your directory" },
        { "shell", "go on working in it" },
        { "rm   ", "destroy it" },
    };
    say("kept %s", sandbox->in_mount);
    for_each_row (step, steps)
        fprintf(stderr, "  sbxfs %s %s    # %s\n", (*step)[0], sandbox->in_mount, (*step)[1]);
}

static bool has_contents(const char *path)
{
    struct stat st;
    return stat(path, &st) == 0 && st.st_size > 0;
}

/* The sandbox may have chosen the repository's path, which is part of the bundle's name. */
static void say_how_to_fetch(const struct mount_place *sandbox, const char *journal,
                             const char *name)
{
    cleanup_free char *path = xasprintf("%s/%s", journal, name);
    cleanup_buf struct buf line = { 0 };
    cleanup_buf struct buf visible = { 0 };
    const char *place = after_prefix(name, "commits.");
    buf_puts(&line, place ? "to get the commits of " : "to get its commits");
    while (place && *place) {
        const char *slash = after_prefix(place, "%2F"), *percent = after_prefix(place, "%25");
        buf_putc(&line, slash ? '/' : *place);
        place = slash ?: percent ?: place + 1;
    }
    buf_puts(&line, place ? ", in that repository: git fetch " : ": git fetch ");
    buf_quote(&line, path);
    buf_printf(&line, " 'refs/*:refs/%s/*'", strchr(sandbox->in_mount, '/') + 1);
    add_visible_text(&visible, buf_span(&line));
    say("%s", buf_string(&visible));
}

static int is_bundle(const struct dirent *entry)
{
    return streq(entry->d_name, "commits") || after_prefix(entry->d_name, "commits.");
}

static void say_bundles(const struct mount_place *sandbox, const char *journal)
{
    struct dirent **bundles = NULL;
    const int count = scandir(journal, &bundles, is_bundle, alphasort);
    for (int i = 0; i < count; i++) {
        if (i < REPOSITORIES_SHOWN)
            say_how_to_fetch(sandbox, journal, bundles[i]->d_name);
        free(bundles[i]);
    }
    free(bundles);
    if (count > REPOSITORIES_SHOWN)
        say("%s has the commits of %d more repositories", journal, count - REPOSITORIES_SHOWN);
}

void say_what_is_saved(const struct mount_place *sandbox, bool was_applied)
{
    cleanup_free char *diff =
        xasprintf("%s/journal/%s/diff", sandbox->mount.path, sandbox->in_mount);
    say("destroyed %s", sandbox->in_mount);
    cleanup_free char *journal = xasprintf("%s/journal/%s", sandbox->mount.path, sandbox->in_mount);
    cleanup_json json_t *info = read_json(journal, "info", &(struct error){ 0 });
    if (json_is_true(dig(info, "provider.keeps_workspace")))
        say("its copy of your files stays in %s, where it ran", dig_text(info, "workspace"));
    if (!was_applied && has_contents(diff))
        say("its changes are saved as %s until that is pruned", diff);
    say_bundles(sandbox, journal);
}
