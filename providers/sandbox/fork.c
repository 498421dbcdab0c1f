#include "providers/sandbox/fork.h"

#include "providers/sandbox/options.h"

enum {
    COPIES_MAX = 64
};

/* These say what a new sandbox has in it, and a copy has what its source has. */
static const char *const content_options[] = {
    "image", "from", "workspace", "project", "include", "exclude",
};

struct forking {
    struct sandbox *source;
    struct words names;
    struct options changes;
    struct options later; /* for the copy that is being made */
    struct sandbox *copies[COPIES_MAX];
    size_t count;
    struct error failure;
    struct op *op;
};

/*
 * The rest are applied as by ctl/set once the copy is made. Variables always are, because at
 * creation they would replace those that the copy has inherited.
 */
static bool is_given_at_creation(const struct sandbox *source, const struct option_value *option)
{
    return source->provider->driver->forks_take_options && !after_prefix(option->key, "env.");
}

static void split_options(const struct sandbox *source, const char *name,
                          const struct options *changes, struct options *at_creation,
                          struct options *later)
{
    cleanup_options struct options given = { 0 };
    options_merge(at_creation, &source->options);
    options_remove(at_creation, "label." OWNER_LABEL);
    /* Beside `from` it was the default of its time, which may since have changed. */
    if (options_find(at_creation, "from") &&
        sandbox_options_check(source->provider, name, at_creation, &(struct error){ 0 }) < 0)
        options_remove(at_creation, "image");
    for_each_option (option, changes)
        options_put(is_given_at_creation(source, option) ? &given : later, option);
    options_merge(at_creation, &given);
}

static int check_copy(struct sandbox *source, const char *name, const struct options *changes,
                      struct error *err)
{
    cleanup_options struct options at_creation = { 0 };
    cleanup_options struct options later = { 0 };
    if (check_name("sandbox", name, err) < 0 ||
        lifecycle_check_name(source->provider, name, err) < 0)
        return -1;
    split_options(source, name, changes, &at_creation, &later);
    if (sandbox_options_check(source->provider, name, &at_creation, err) < 0)
        return -1;
    return later.count ? sandbox_options_check_changes(source, &later, err) : 0;
}

int fork_check(struct sandbox *source, const struct words *names, const struct options *changes,
               struct error *err)
{
    if (lifecycle_can(source->provider, VERB_FORK, err) < 0)
        return -1;
    if (names->count > COPIES_MAX)
        return error_set(err, EINVAL, "one ctl/fork makes at most %d copies", COPIES_MAX);
    for_each_option (option, changes)
        if (word_index(option->key, content_options, ARRAY_LEN(content_options)) >= 0)
            return error_set(err, EINVAL, "a fork has its source's files, so it cannot be given %s",
                             option->key);
    for (size_t i = 0; i < names->count; i++) {
        if (word_index(names->word[i], (const char *const *)names->word, i) >= 0)
            return error_set(err, EINVAL, "the name %.80s is given twice", names->word[i]);
        if (check_copy(source, names->word[i], changes, err) < 0)
            return -1;
    }
    return 0;
}

static void finish(void *context, const struct error *cleanup, struct span result)
{
    cleanup_free struct forking *forking = context;
    if (cleanup)
        forking->failure = *ERROR(forking->failure.code, "%.250s; and a copy is left: %.200s",
                                  forking->failure.text, cleanup->text);
    op_finish(forking->op, forking->failure.code ? &forking->failure : NULL);
    for (size_t i = 0; i < forking->count; i++)
        sandbox_unref(forking->copies[i]);
    sandbox_unref(forking->source);
    words_free(&forking->names);
    options_free(&forking->changes);
    options_free(&forking->later);
}

static void give_up(struct forking *forking, const struct error *why)
{
    const struct order destroy = { VERB_DESTROY, .force = true, .persists = true };
    struct gather *gather = gather_begin(op_then(finish, forking));
    forking->failure = *why;
    for (size_t i = 0; i < forking->count; i++)
        if (forking->copies[i]->is_listed)
            lifecycle_order(forking->copies[i], &destroy, gather_part(gather));
    gather_end(gather);
}

static then_fn make_next;

static void on_made(void *context, const struct error *failure, struct span result)
{
    struct forking *forking = context;
    struct sandbox *copy = failure ? NULL : forking->copies[forking->count - 1];
    struct error err;
    if (failure || !forking->later.count)
        make_next(forking, failure, NO_BYTES);
    else if (sandbox_options_check_changes(copy, &forking->later, &err) < 0)
        give_up(forking, &err);
    else
        lifecycle_order(copy, &(struct order){ VERB_SET, .changes = &forking->later },
                        op_then(make_next, forking));
}

static void make_next(void *context, const struct error *failure, struct span result)
{
    struct forking *forking = context;
    struct sandbox *source = forking->source;
    if (failure && source->provider->is_open && source->is_listed) {
        give_up(forking, failure);
        return;
    }
    if (failure || forking->count == forking->names.count) {
        forking->failure = failure ? *failure : forking->failure;
        finish(forking, NULL, NO_BYTES);
        return;
    }
    const char *name = forking->names.word[forking->count];
    cleanup_options struct options options = { 0 };
    struct error err;
    options_free(&forking->later);
    split_options(source, name, &forking->changes, &options, &forking->later);
    struct op *made = op_then(on_made, forking);
    struct sandbox *copy = lifecycle_create(source->provider, name, &options, source, made, &err);
    if (copy)
        forking->copies[forking->count++] = sandbox_ref(copy);
    else
        op_finish(made, &err);
}

void fork_copies(struct sandbox *source, const struct words *names, const struct options *changes,
                 struct op *op)
{
    struct forking *forking = NEW(struct forking);
    forking->source = sandbox_ref(source);
    forking->op = op;
    for (size_t i = 0; i < names->count; i++)
        words_add(&forking->names, names->word[i]);
    options_merge(&forking->changes, changes);
    make_next(forking, NULL, NO_BYTES);
}
