/* The verbs at the top of the mount that bring sandboxes, by name, to a wanted state. */
#include "providers/manage/ensure.h"
#include "providers/manage/compare.h"
#include "providers/sandbox/lifecycle.h"
#include "providers/sandbox/options.h"
#include "providers/sandbox/setup.h"

#include <strings.h>
#include <utlist.h>

enum {
    ROUNDS_MAX = 16
};

struct ensuring {
    struct provider *provider;
    char *name;
    struct options wanted, changes;
    bool replaces, has_set, has_tried;
    int rounds;
    struct op *op;
};

static void look_again(void *context, const struct error *failure, struct span result);

static void ensured(void *context, const struct error *err, struct span result)
{
    cleanup_free struct ensuring *self = context;
    options_free(&self->wanted);
    options_free(&self->changes);
    free(self->name);
    op_finish(self->op, err);
}

/* These mean that the world was not as it seemed, not that it cannot be made so. */
static void after_try(void *context, const struct error *err, struct span result)
{
    struct ensuring *self = context;
    bool was_stale = err && (err->code == EEXIST || err->code == ENODEV || err->code == EHOSTDOWN);
    if (!was_stale || self->rounds >= ROUNDS_MAX) {
        ensured(self, err, NO_BYTES);
        return;
    }
    struct sandbox *sandbox = sandbox_find(self->provider, self->name);
    self->has_set = false;
    if (sandbox)
        sandbox_inspect(sandbox, op_then(look_again, self));
    else
        provider_refresh(self->provider, op_then(look_again, self));
}

static void after_waiting(void *context, const struct error *err, struct span result)
{
    look_again(context, NULL, NO_BYTES);
}

static void order(struct ensuring *self, struct sandbox *sandbox, enum verb verb, then_fn *then)
{
    lifecycle_order(sandbox, &(struct order){ verb, .changes = &self->changes },
                    op_then(then, self));
}

static void after_trial(void *context, const struct error *err, struct span result)
{
    struct ensuring *self = context;
    self->has_tried = true;
    if (err)
        ensured(self,
                ERROR(err->code, "%s/%s was kept, since its replacement cannot be made: %s",
                      self->provider->name, self->name, err->text),
                NO_BYTES);
    else
        look_again(self, NULL, NO_BYTES);
}

/*
 * A mistyped image or volume must not cost the old sandbox, so its replacement is tried out first.
 * The trial leaves out what the old one holds, and so has proved, and runs no command of the
 * user's.
 */
static void replace(struct ensuring *self, struct sandbox *sandbox)
{
    cleanup_options struct options trial = { 0 };
    if (self->has_tried) {
        order(self, sandbox, VERB_DESTROY, look_again);
        return;
    }
    for_each_option (option, &self->wanted) {
        bool is_held =
            (option->def->traits & OPTION_EXCLUSIVE) && sandbox_has_option(sandbox, option);
        if (!is_held && standard_option_bit(option->key) != TAKES_COMMAND)
            options_put(&trial, option);
    }
    lifecycle_try_create(self->provider, &trial, op_then(after_trial, self));
}

static void after_set(void *context, const struct error *err, struct span result)
{
    struct ensuring *self = context;
    struct sandbox *sandbox = sandbox_find(self->provider, self->name);
    self->has_set = !err;
    if (!err || err->code != EOPNOTSUPP || !sandbox)
        look_again(self, err, NO_BYTES);
    else if (self->replaces)
        replace(self, sandbox);
    else
        ensured(self,
                ERROR(EEXIST,
                      "%s exists and differs; add 'replace' to make it anew, which erases its "
                      "workspace: %s",
                      sandbox->path, err->text),
                NO_BYTES);
}

static void set(struct ensuring *self, struct sandbox *sandbox)
{
    struct error err;
    if (sandbox_options_check_changes(sandbox, &self->changes, &err) < 0)
        after_set(self, &err, NO_BYTES);
    else
        order(self, sandbox, VERB_SET, after_set);
}

/* Whether nothing of it is left to lose. */
static bool is_over(const struct sandbox *sandbox)
{
    return sandbox->state == SB_DESTROYING || sandbox->state == SB_UNCONFIRMED ||
           sandbox->state == SB_GONE || sandbox_was_never_made(sandbox);
}

/* One that its provider calls broken may still have its files. */
static void mend(struct ensuring *self, struct sandbox *sandbox)
{
    if (sandbox->can_restart && sandbox->provider->driver->start)
        order(self, sandbox, VERB_START, look_again);
    else if (self->replaces)
        replace(self, sandbox);
    else
        ensured(self,
                ERROR(EEXIST,
                      "%s exists and has failed; add 'replace' to make it anew, which erases its "
                      "workspace: %s",
                      sandbox->path, sandbox->reason.text),
                NO_BYTES);
}

static void create(struct ensuring *self)
{
    cleanup_options struct options options = { 0 };
    struct error err;
    options_merge(&options, &self->wanted);
    self->has_set = true;
    struct op *made = op_then(after_try, self);
    if (!lifecycle_create(self->provider, self->name, &options, NULL, made, &err))
        op_finish(made, &err);
}

/* Takes one step, and comes back here, until the sandbox is as wanted. */
static void look_again(void *context, const struct error *failure, struct span result)
{
    struct ensuring *self = context;
    struct sandbox *sandbox = sandbox_find(self->provider, self->name);
    struct error differs;
    options_free(&self->changes);
    bool is_unfit =
        sandbox && sandbox_compare(sandbox, &self->wanted, &self->changes, &differs) < 0;
    if (failure)
        ensured(self, failure, NO_BYTES);
    else if (sandbox && sandbox->transitions)
        lifecycle_await(sandbox, op_then(after_waiting, self));
    else if (++self->rounds > ROUNDS_MAX)
        ensured(self, ERROR(EBUSY, "%s/%s keeps changing", self->provider->name, self->name),
                NO_BYTES);
    else if (!sandbox)
        create(self);
    else if (is_over(sandbox))
        order(self, sandbox, VERB_DESTROY, look_again);
    else if (is_unfit && self->replaces)
        replace(self, sandbox);
    else if (is_unfit)
        ensured(self, &differs, NO_BYTES);
    else if (sandbox->state == SB_FAILED)
        mend(self, sandbox);
    else if (self->changes.count && !self->has_set)
        set(self, sandbox);
    else if (sandbox->state == SB_STOPPED || sandbox->state == SB_PAUSED)
        order(self, sandbox, sandbox->state == SB_STOPPED ? VERB_START : VERB_RESUME, look_again);
    else
        setup_call(sandbox, &self->wanted, op_then(after_try, self));
}

void sandbox_ensure(struct provider *provider, const char *name, struct options *wanted,
                    bool replaces, struct op *op)
{
    struct ensuring *self = NEW(struct ensuring);
    *self = (struct ensuring){ provider, xstrdup(name), *wanted, .replaces = replaces, .op = op };
    *wanted = (struct options){ 0 };
    /* Before anything is replaced. One that exists may lack what a create needs, such as `via`. */
    struct error err;
    if ((replaces || !sandbox_find(provider, name)) &&
        sandbox_options_check(provider, name, &self->wanted, &err) < 0)
        ensured(self, &err, NO_BYTES);
    else
        provider_refresh(provider, op_then(look_again, self));
}

struct bulk_destroy {
    struct provider *provider;
    const struct words *targets;
    struct op *op;
};

static const char *name_in(const struct provider *provider, const char *target)
{
    const char *rest = after_prefix(target, provider->name);
    return rest && rest[0] == '/' ? rest + 1 : NULL;
}

static bool is_label(const char *target)
{
    return strncasecmp(target, "label.", strlen("label.")) == 0 && strchr(target, '=');
}

/* One of the names, or all of the labels. */
static bool matches(const struct sandbox *sandbox, const struct words *targets)
{
    bool has_labels = false, lacks_one = false;
    for (size_t i = 0; i < targets->count; i++) {
        const char *target = targets->word[i];
        if (streq(target, sandbox->path))
            return true;
        if (!is_label(target))
            continue;
        target += strlen("label.");
        cleanup_free char *key = xstrndup(target, strcspn(target, "="));
        const char *value = sandbox_label(sandbox, key);
        has_labels = true;
        lacks_one |= !value || !streq(value, target + strlen(key) + 1);
    }
    return has_labels && !lacks_one;
}

/* Those on record are tried even if the listing failed, and then its failure is the result. */
static void sweep_provider(void *context, const struct error *unlisted, struct span result)
{
    cleanup_free struct bulk_destroy *sweep = context;
    struct gather *gather = gather_begin(sweep->op);
    cleanup_words struct words names = { 0 };
    for (struct sandbox *each = sweep->provider->sandboxes; each; each = each->hh.next)
        if (matches(each, sweep->targets))
            words_add(&names, each->name);
    for (size_t i = 0; i < names.count; i++) {
        struct sandbox *sandbox = sandbox_find(sweep->provider, names.word[i]);
        if (sandbox)
            lifecycle_order(sandbox, &(struct order){ VERB_DESTROY },
                            op_naming(sandbox, gather_part(gather)));
    }
    op_finish(gather_part(gather), unlisted);
    gather_end(gather);
}

void sandboxes_destroy(const struct words *targets, struct op *op)
{
    struct error err;
    const char *name;
    for (size_t i = 0; i < targets->count; i++) {
        if (is_label(targets->word[i]))
            continue;
        if (!provider_of_path(targets->word[i], &name, &err) ||
            ((!*name || strpbrk(name, "/*?")) && check_name("sandbox", name, &err) < 0)) {
            op_finish(op, &err);
            return;
        }
    }
    struct gather *gather = gather_begin(op);
    struct provider *provider;
    DL_FOREACH (providers, provider) {
        bool is_concerned = false;
        for (size_t i = 0; i < targets->count; i++)
            is_concerned |= is_label(targets->word[i]) || name_in(provider, targets->word[i]);
        if (!is_concerned)
            continue;
        struct bulk_destroy *sweep = NEW(struct bulk_destroy);
        *sweep = (struct bulk_destroy){ provider, targets, gather_part(gather) };
        provider->listed_at = 0; /* only the provider can say that it lacks a name */
        provider_refresh(provider, op_then(sweep_provider, sweep));
    }
    gather_end(gather);
}
