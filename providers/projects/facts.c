#include "providers/projects/facts.h"

#include "providers/projects/index.h"

/* The ids say what the objects are, except that a partial clone gains packs as it fetches. */
static void add_fetched_packs(struct fingerprint *fingerprint, const struct checkout *checkout)
{
    cleanup_free char *packs = xasprintf("%s/pack", checkout->objects);
    struct stat st;
    if (stat(packs, &st) == 0)
        fingerprint_add_entry(fingerprint, span_of(packs), &st);
}

static void add_facts(struct fingerprint *fingerprint, const struct history_facts *facts,
                      const struct checkout *checkout)
{
    const struct span all[] = {
        span_of(checkout->place),
        span_of(checkout->prefix),
        span_of(checkout->objects),
        span_of(checkout->is_sha256 ? "sha256" : "sha1"),
        span_of(checkout->head ?: ""),
        buf_span(&checkout->index),
        buf_span(&facts->settings.config),
        buf_span(&facts->settings.exclude),
        buf_span(&facts->refs),
        buf_span(&facts->branch),
        buf_span(&facts->shallow),
        buf_span(&facts->filtered),
    };
    for_each_row (fact, all)
        fingerprint_add(fingerprint, *fact);
    if (facts->settings.is_partial)
        add_fetched_packs(fingerprint, checkout);
}

static int list_refs(const struct checkout *checkout, struct buf *refs, struct error *err)
{
    return checkout_ask(checkout,
                        GIT_ARGS("for-each-ref", "--format=%(objectname) %(refname) %(symref)",
                                 "refs/heads", "refs/tags", "refs/remotes", "refs/notes"),
                        refs, err);
}

int facts_read(struct history_facts *facts, const struct selection *selection,
               const struct checkout *checkout, struct fingerprint *fingerprint, struct error *err)
{
    if (read_file(AT_FDCWD, checkout->shallow, GIB, &facts->shallow) < 0 && errno != ENOENT)
        return error_errno(err, "cannot read %s", checkout->shallow);
    if (settings_read(&facts->settings, checkout, err) < 0 ||
        checkout_ask(checkout, GIT_ARGS("symbolic-ref", "-q", "HEAD"), &facts->branch, err) < 0 ||
        (!*checkout->prefix && list_refs(checkout, &facts->refs, err) < 0) ||
        (facts->settings.has_filters &&
         list_filtered(selection, checkout, &facts->filtered, err) < 0))
        return -1;
    add_facts(fingerprint, facts, checkout);
    return 0;
}

void facts_free(struct history_facts *facts)
{
    settings_free(&facts->settings);
    buf_free(&facts->refs);
    buf_free(&facts->branch);
    buf_free(&facts->shallow);
    buf_free(&facts->filtered);
}
