/* sbxfs rm */
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/target.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    AT_ONCE = 16 /* a destroy mostly waits for its provider */
};

struct destruction {
    struct mount_place sandbox;
    struct error failure;
};

struct destructions {
    struct destruction *each;
    size_t count;
    atomic_size_t next;
    const char *command;
};

static void *destroy_some(void *context)
{
    struct destructions *all = context;
    for (size_t i; (i = all->next++) < all->count;) {
        struct destruction *one = &all->each[i];
        if (!one->failure.code)
            control(one->sandbox.path, "ctl/destroy", all->command, NULL, &one->failure);
    }
    return NULL;
}

static void destroy_all(struct destructions *all)
{
    pthread_t threads[AT_ONCE - 1];
    size_t started = 0;
    while (started + 1 < MIN(all->count, AT_ONCE) &&
           pthread_create(&threads[started], NULL, destroy_some, all) == 0)
        started++;
    destroy_some(all);
    while (started)
        pthread_join(threads[--started], NULL);
}

/* Whoever types `sbxfs rm local/demo/workspace/file` does not mean to lose the sandbox. */
static int find_whole_sandbox(const char *name, struct mount_place *sandbox, struct error *err)
{
    return (streq(name, ".") ? find_sandbox_around : find_sandbox)(name, sandbox, err);
}

/* A sandbox that is named twice is destroyed once. */
static void add_target(struct destructions *all, const char *name)
{
    struct destruction *one = &all->each[all->count];
    struct error err;
    one->failure = find_whole_sandbox(name, &one->sandbox, &err) < 0 ? err : (struct error){ 0 };
    for (const struct destruction *other = all->each; other < one; other++)
        if (!one->failure.code && !other->failure.code &&
            streq(other->sandbox.path, one->sandbox.path))
            return;
    all->count++;
}

int rm_command(int argc, char **argv)
{
    static const struct option names[] = {
        { "force", no_argument, NULL, 'f' },
        { "label", required_argument, NULL, 'l' },
        { "json", no_argument, NULL, 'j' },
        { 0 },
    };
    cleanup_words struct words labels = { 0 }, targets = { 0 };
    struct destructions all = { .command = "destroy" };
    bool as_json = false;
    for (int option; (option = next_option(argc, argv, ":fl:", names)) != -1;) {
        as_json |= option == 'j';
        if (option == 'f')
            all.command = "force";
        else if (option == 'l')
            labels_add(&labels, optarg);
    }
    for (; optind < argc; optind++) {
        if (after_prefix(argv[optind], "label."))
            labels_add(&labels, argv[optind]);
        else
            words_add(&targets, argv[optind]);
    }
    if (!labels.count && !targets.count)
        usage_error("name a sandbox, or give label.KEY=VALUE");

    struct error err;
    int status = labels.count && find_labelled(&labels, &targets, &err) < 0 ? fail(&err) : 0;
    if (!targets.count && !status)
        say("no sandbox has those labels");
    cleanup_free struct destruction *each = xcalloc(targets.count + 1, sizeof *each);
    all.each = each;
    for (size_t i = 0; i < targets.count; i++)
        add_target(&all, targets.word[i]);
    destroy_all(&all);

    json_auto_t *destroyed = json_array();
    for (const struct destruction *one = each; one < each + all.count; one++) {
        if (one->failure.code)
            status = fail(&one->failure);
        else if (as_json)
            json_array_append_new(destroyed, json_string(one->sandbox.in_mount));
        else
            printf("destroyed %s\n", one->sandbox.in_mount);
    }
    if (as_json)
        print_json(destroyed);
    return status;
}
