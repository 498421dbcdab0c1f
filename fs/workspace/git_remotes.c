/*
 * Remotes that the user chose. One that is a path on the host is withheld as a rule, but then
 * `git clone ~/src/app workspace/` could not read back the remote that it has just written. So a
 * URL that git on the host writes, and that is on that git's command line, is shown from then on.
 */
#include "common/json.h"
#include "fs/caller.h"
#include "fs/workspace/git.h"
#include "providers/sandbox/records.h"

#define RECORD_FIELD "git_remotes"

enum {
    REMOTES_MAX = 64
};

static bool is_listed(const struct words *urls, const char *url)
{
    return word_index(url, (const char *const *)urls->word, urls->count) >= 0;
}

/* Git writes each setting with a call of its own, and quotes a value that has '#' or ';' in it. */
static char *url_in_setting(struct span written)
{
    cleanup_free char *line = xstrndup(written.data, written.len);
    const char *value = after_prefix(line, "\turl = ") ?: after_prefix(line, "\tpushurl = ");
    if (!value)
        return NULL;
    value += *value == '"';
    return xstrndup(value, strcspn(value, "\"\n"));
}

void note_chosen_remote(fuse_req_t req, const struct inode *config, struct span written)
{
    struct workspace *workspace = workspace_of(config);
    struct words *urls = &workspace->chosen_remotes;
    cleanup_free char *url = config->git_role == GIT_CONFIG ? url_in_setting(written) : NULL;
    /* A relative path would lead somewhere else from another repository of the sandbox's. */
    if (!url || (*url != '/' && url[strcspn(url, ":/")] != ':') || is_listed(urls, url) ||
        !git_is_withheld_url(url) || !caller_is_git_given(req, url))
        return;
    if (urls->count == REMOTES_MAX) {
        free(urls->word[0]);
        memmove(urls->word, urls->word + 1, urls->count-- * sizeof *urls->word);
    }
    words_add(urls, url);
    sandbox_keep(workspace->sandbox);
}

void load_chosen_remotes(struct sandbox *sandbox, const json_t *record)
{
    const json_t *urls = json_object_get(record, RECORD_FIELD);
    for (size_t i = 0; i < MIN(json_array_size(urls), REMOTES_MAX); i++) {
        cleanup_buf struct buf url = { 0 };
        json_to_bytes(json_array_get(urls, i), &url);
        words_add(&workspace_for(sandbox)->chosen_remotes, buf_string(&url));
    }
}

void save_chosen_remotes(const struct sandbox *sandbox, json_t *record)
{
    const struct words *urls = sandbox->files ? &sandbox->files->chosen_remotes : NULL;
    if (!urls || !urls->count)
        return;
    json_t *list = json_array();
    for (size_t i = 0; i < urls->count; i++)
        json_array_append_new(list, json_from_bytes(span_of(urls->word[i])));
    json_object_set_new(record, RECORD_FIELD, list);
}
