#include "providers/drivers/local/stamps.h"

#include "common/change_time.h"
#include "common/hash.h"
#include "providers/drivers/local/threads.h"

#include <sys/mman.h>
#include <sys/wait.h>

#define ENTRIES_FILE "entries"
#define SORTED_FILE "stamps"

enum {
    ENTRIES_PER_PROCESS = 2000
};

uint64_t path_hash_below(uint64_t parent, struct span name)
{
    return XXH3_64bits_withSeed(name.data, name.len, parent);
}

uint64_t entry_stamp(uint64_t path_hash, const struct stat *st)
{
    const uint64_t facts[] = { st->st_ino, (uint64_t)st->st_ctim.tv_sec,
                               (uint64_t)st->st_ctim.tv_nsec };
    return XXH3_64bits_withSeed(facts, sizeof facts, path_hash) | 1;
}

bool stamps_are_reliable(int tree)
{
    struct statfs system;
    return fstatfs(tree, &system) == 0 && !is_in_memory(&system);
}

static int by_value(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static void sort_numbers(struct buf *numbers)
{
    if (numbers->len)
        qsort(numbers->data, numbers->len / sizeof(uint64_t), sizeof(uint64_t), by_value);
}

static bool has_number(const struct buf *numbers, uint64_t number)
{
    return numbers->len &&
           bsearch(&number, numbers->data, numbers->len / sizeof number, sizeof number, by_value);
}

/* A path is "" or starts with a slash. The hash of each step is added to `steps`, unless NULL. */
static uint64_t hash_path(const char *path, struct buf *steps)
{
    uint64_t hash = 0;
    for (const char *end; *path; path = end) {
        end = strchrnul(++path, '/');
        hash = path_hash_below(hash, (struct span){ path, (size_t)(end - path) });
        if (steps)
            buf_add(steps, &hash, sizeof hash);
    }
    return hash;
}

void stamps_add(struct stamps *stamps, const char *path, uint64_t stamp)
{
    buf_add(&stamps->entries, &stamp, sizeof stamp);
    buf_add(&stamps->entries, path, strlen(path) + 1);
    if (stamp)
        buf_add(&stamps->sorted, &stamp, sizeof stamp);
    else
        hash_path(path, &stamps->changed);
}

void stamps_sort(struct stamps *stamps)
{
    sort_numbers(&stamps->sorted);
    sort_numbers(&stamps->changed);
}

bool stamps_have(const struct stamps *stamps, uint64_t stamp)
{
    return has_number(&stamps->sorted, stamp);
}

bool stamps_lead_to_change(const struct stamps *stamps, uint64_t path_hash)
{
    return has_number(&stamps->changed, path_hash);
}

/* Gives the path of the next entry, or NULL. */
static const char *next_path(struct span *entries, uint64_t *stamp)
{
    if (entries->len <= sizeof *stamp)
        return NULL;
    const char *path = entries->data + sizeof *stamp;
    const char *end = memchr(path, '\0', entries->len - sizeof *stamp);
    memcpy(stamp, entries->data, sizeof *stamp);
    *entries = span_after(*entries, end ? (size_t)(end + 1 - entries->data) : entries->len);
    return end ? path : NULL;
}

/* It changes its root, so that a link which has taken a directory's place cannot lead outside. */
static _Noreturn void check_part(struct span entries, int tree, size_t first, size_t end,
                                 bool *is_same)
{
    uint64_t stamp;
    struct stat st;
    if (fchdir(tree) < 0 || chroot(".") < 0)
        _exit(1);
    for (size_t i = 0; i < end; i++) {
        const char *path = next_path(&entries, &stamp);
        if (i >= first)
            is_same[i] = lstat(path, &st) == 0 && entry_stamp(hash_path(path, NULL), &st) == stamp;
    }
    _exit(0);
}

static size_t count_processes(size_t entries)
{
    return MIN(count_processors(), 1 + entries / ENTRIES_PER_PROCESS);
}

/* If a process fails, its part counts as changed, which costs only time. */
int stamps_find_changes(struct stamps *stamps, int tree)
{
    struct span entries = buf_span(&stamps->entries);
    uint64_t stamp;
    size_t count = 0;
    for (struct span rest = entries; next_path(&rest, &stamp);)
        count++;
    bool *is_same =
        mmap(NULL, count + 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (is_same == MAP_FAILED)
        return -1;
    for (size_t part = 0, parts = count_processes(count); part < parts; part++)
        if (_Fork() == 0)
            check_part(entries, tree, count * part / parts, count * (part + 1) / parts, is_same);
    while (wait(NULL) > 0)
        continue;
    for (size_t i = 0; i < count; i++) {
        const char *path = next_path(&entries, &stamp);
        if (!is_same[i])
            hash_path(path, &stamps->changed);
    }
    sort_numbers(&stamps->changed);
    return munmap(is_same, count + 1);
}

int stamps_save(const struct stamps *stamps, int dir)
{
    if (swap_file(dir, ENTRIES_FILE, buf_span(&stamps->entries), 0600) < 0)
        return -1;
    return swap_file(dir, SORTED_FILE, buf_span(&stamps->sorted), 0600);
}

int stamps_load(struct stamps *stamps, int dir)
{
    if (read_file(dir, ENTRIES_FILE, GIB, &stamps->entries) < 0)
        return -1;
    return read_file(dir, SORTED_FILE, GIB, &stamps->sorted);
}

void stamps_free(struct stamps *stamps)
{
    buf_free(&stamps->entries);
    buf_free(&stamps->sorted);
    buf_free(&stamps->changed);
}
