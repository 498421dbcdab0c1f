/* The settings that start no program, and lead git to no file of the host's. */
#include "common/git/parts.h"

#include <ctype.h>

typedef bool value_check(const struct git_place *place, const char *value);

/*
 * A repository on the host is refused along with remote helpers: the sandbox may be able to write
 * there, through a volume for one, and a push would run its hooks.
 */
bool git_is_withheld_url(const char *url)
{
    const char *rest;
    for (const char *byte = url; *byte; byte++)
        if (iscntrl((unsigned char)*byte))
            return true;
    size_t len = strcspn(url, ":/");
    if (url[len] != ':')
        return *url == '~' || *url == '-' || leading_climbs(url, &rest) != 0;
    if (after_prefix(url + len, "://"))
        return !is_listed_word("http https ssh git", (struct span){ url, len });
    return url[len + 1] == ':' || *url == '-';
}

static bool is_harmless_url(const struct git_place *place, const char *url)
{
    const struct words *chosen = place->chosen_urls;
    const char *below_top = after_prefix(url, place->shown), *rest;
    if (below_top && *below_top == '/' && leading_climbs(below_top + 1, &rest) == 0)
        return true;
    return !git_is_withheld_url(url) ||
           (chosen && word_index(url, (const char *const *)chosen->word, chosen->count) >= 0);
}

/* A submodule's. It may climb to the directory that holds the repository, and no higher. */
static bool is_contained_work_tree(const struct git_place *place, const char *path)
{
    const char *rest;
    int climbs = leading_climbs(path, &rest);
    return climbs >= 0 && climbs <= count_parts(innermost_repository(place->dir));
}

static bool is_builtin_update(const struct git_place *place, const char *value)
{
    return is_listed_word("checkout rebase merge none", span_of(value));
}

static bool is_builtin_ref_storage(const struct git_place *place, const char *value)
{
    return is_listed_word("files reftable", span_of(value));
}

static bool is_builtin_strategy(const struct git_place *place, const char *value)
{
    return is_listed_word("ort recursive resolve octopus ours subtree", span_of(value));
}

static const struct setting_group {
    const char *section; /* one that ends in a dot has a subsection */
    const char *keys;    /* NULL for all of them */
    value_check *check;
} harmless[] = {
    { "core", "repositoryformatversion filemode bare logallrefupdates ignorecase symlinks "
              "precomposeunicode trustctime checkstat ignorestat quotepath eol safecrlf autocrlf "
              "checkroundtripencoding whitespace abbrev commentchar commentstring compression "
              "loosecompression bigfilethreshold packedgitlimit packedgitwindowsize "
              "deltabasecachelimit sharedrepository warnambiguousrefs preloadindex splitindex "
              "untrackedcache sparsecheckout sparsecheckoutcone commitgraph multipackindex "
              "usereplacerefs fsync fsyncmethod fsyncobjectfiles createobject notesref longpaths "
              "filesreflocktimeout packedrefstimeout excludesfile" },
    { "core", "worktree", is_contained_work_tree },
    { "extensions",
      "objectformat compatobjectformat worktreeconfig relativeworktrees preciousobjects noop" },
    { "extensions", "refstorage", is_builtin_ref_storage },

    { "user", "name email useconfigonly signingkey" },
    { "author", "name email" },
    { "committer", "name email" },

    { "remote", "pushdefault", is_harmless_url },
    { "remote.", "url pushurl", is_harmless_url },
    { "remote.", "fetch tagopt prune prunetags skipdefaultupdate skipfetchall "
                 "followremotehead gh-resolved" },
    { "branch", "autosetupmerge autosetuprebase sort" },
    { "branch.", "remote pushremote", is_harmless_url },
    { "branch.", "merge rebase description vscode-merge-base" },
    { "submodule", "active recurse fetchjobs" },
    { "submodule.", "url", is_harmless_url },
    { "submodule.", "update", is_builtin_update },
    { "submodule.", "active branch ignore shallow fetchrecursesubmodules" },

    { "advice" },
    { "color" },
    { "color." },
    { "column" },
    { "apply", "whitespace ignorewhitespace" },
    { "checkout", "defaultremote guess workers" },
    { "commit", "gpgsign cleanup status verbose" },
    { "diff", "algorithm renames renamelimit context interhunkcontext indentheuristic noprefix "
              "mnemonicprefix colormoved colormovedws ignoresubmodules autorefreshindex" },
    { "feature", "manyfiles experimental" },
    { "fetch", "prune prunetags fsckobjects parallel recursesubmodules writecommitgraph" },
    { "gc", "auto autodetach autopacklimit writecommitgraph" },
    { "grep", "linenumber column patterntype extendedregexp fullname" },
    { "i18n", "commitencoding logoutputencoding" },
    { "index", "version skiphash" },
    { "init", "defaultbranch" },
    { "lfs", "repositoryformatversion" },
    { "log", "abbrevcommit date decorate follow mailmap showroot" },
    { "maintenance", "auto autodetach strategy" },
    { "merge", "conflictstyle ff log renames renamelimit stat autostash" },
    { "pack", "threads window windowmemory depth compression" },
    { "pull", "ff rebase autostash" },
    { "pull", "twohead octopus", is_builtin_strategy },
    { "push", "default autosetupremote followtags" },
    { "rebase", "autosquash autostash updaterefs stat missingcommitscheck abbreviatecommands" },
    { "receive", "denycurrentbranch denydeletes denynonfastforwards fsckobjects" },
    { "rerere", "enabled autoupdate" },
    { "status", "short branch aheadbehind relativepaths renames renamelimit showstash "
                "showuntrackedfiles" },
    { "tag", "gpgsign sort" },
    { "transfer", "fsckobjects" },
    { "worktree", "guessremote userelativepaths" },

    /* These are of sequencer/opts. */
    { "options", "no-commit edit allow-empty allow-empty-message drop-redundant-commits "
                 "keep-redundant-commits signoff record-origin allow-ff mainline gpg-sign "
                 "strategy-option allow-rerere-auto default-msg-cleanup" },
    { "options", "strategy", is_builtin_strategy },
};

bool is_harmless_setting(const struct git_place *place, const char *name, const char *value)
{
    const char *first_dot = strchr(name, '.'), *last_dot = strrchr(name, '.');
    bool has_subsection = first_dot != last_dot;
    cleanup_free char *section = xstrndup(name, (size_t)(first_dot - name) + has_subsection);
    if (streq(section, "remote.")) { /* git takes the name of a remote for its URL if it has none */
        cleanup_free char *remote = xstrndup(first_dot + 1, (size_t)(last_dot - first_dot - 1));
        if (!is_harmless_url(place, remote))
            return false;
    }
    for_each_row (group, harmless)
        if (streq(group->section, section) &&
            (!group->keys || is_listed_word(group->keys, span_of(last_dot + 1))))
            return !group->check || group->check(place, value);
    return false;
}
