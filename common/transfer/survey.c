/*
 * Compares what a sender offers with what the destination has, so that a transfer that would lose
 * work is refused before anything is written.
 */
#include "common/protocol.h"
#include "common/transfer/contents.h"
#include "common/transfer/receiver.h"

#include <strings.h>

#define NOTES_MAX (512 * MIB)

/* How an item relates to what has its name in the destination. */
enum standing {
    STANDING_ABSENT,
    STANDING_SAME,
    STANDING_OLDER, /* the destination's file is no newer than the item, and differs */
    STANDING_NEWER,
};

void receiver_free(struct receiver *receiver)
{
    struct buf *const buffers[] = { &receiver->held,     &receiver->wanted,   &receiver->changes,
                                    &receiver->refusals, &receiver->unwanted, &receiver->path,
                                    &receiver->target };
    for_each_row (buffer, buffers)
        buf_free(*buffer);
    map_free(&receiver->identical);
}

const char *path_in_tree(struct receiver *receiver, const struct folder *folder, const char *name)
{
    buf_clear(&receiver->path);
    folder_path(folder, name, &receiver->path);
    return buf_string(&receiver->path);
}

static bool checks_git(const struct wire *wire)
{
    return wire->guard && wire->guard->rejects;
}

bool is_left_out(struct receiver *receiver, const struct folder *folder, const struct item *item)
{
    const struct wire *wire = receiver->wire;
    if (receiver->skipping)
        return true;
    const char *path = wire_filters_paths(wire) ? path_in_tree(receiver, folder, item->name) : "";
    bool tells = wire->left_out && (!receiver->is_survey || wire->rules.flags & TRANSFER_DRY_RUN);
    if (rules_skip(&wire->rules, path, S_ISDIR(item->mode)) || wire_bars(wire, path, tells))
        return true;
    const char *why = !type_travels(item->mode) ? NOT_COPIED
                      : checks_git(wire)        ? wire->guard->rejects(folder, item)
                                                : NULL;
    if (why && tells)
        wire->left_out(path_in_tree(receiver, folder, item->name), why);
    return why;
}

static bool may_be_rewritten(const struct wire *wire, const struct folder *folder,
                             const struct item *item)
{
    return checks_git(wire) && S_ISREG(item->mode) && wire->guard->rewrites(folder, item->name);
}

static bool has_entry(const struct folder *folder, const char *name)
{
    struct stat st;
    return fstatat(folder->fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
}

bool is_repository(const struct folder *folder)
{
    if (folder->fd < 0 || folder->is_new)
        return false;
    return strcasecmp(folder->name, ".git") == 0 ||
           (has_entry(folder, "HEAD") && has_entry(folder, "objects") && has_entry(folder, "refs"));
}

static void add_note(struct buf *notes, enum transfer_note note, const char *path)
{
    buf_putc(notes, (char)note);
    list_add(notes, path);
}

void note_change(struct receiver *receiver, enum transfer_note note, const struct folder *folder,
                 const char *name)
{
    if (receiver->wire->rules.flags & TRANSFER_DRY_RUN)
        add_note(&receiver->changes, note, path_in_tree(receiver, folder, name));
}

static bool is_last_note(const struct buf *notes, const char *path)
{
    size_t len = strlen(path) + 2;
    const char *last = notes->len >= len ? notes->data + notes->len - len : NULL;
    return last && (last == notes->data || !last[-1]) && streq(last + 1, path);
}

void note_refusal(struct receiver *receiver, enum transfer_note note, const struct folder *folder,
                  const char *name)
{
    const struct folder *repository = receiver->repository;
    if (note != NOTE_NOT_EMPTY && receiver->wire->rules.flags & TRANSFER_FORCE)
        return;
    const char *path = note == NOTE_REPOSITORY && repository
                           ? path_in_tree(receiver, repository->parent, repository->name)
                           : path_in_tree(receiver, folder, name);
    if (is_last_note(&receiver->refusals, path))
        return;
    add_note(&receiver->refusals, note, path);
    receiver->refused++;
    receiver->force_helps &= note != NOTE_NOT_EMPTY;
}

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

static enum standing compare(struct receiver *receiver, const struct folder *folder,
                             const struct item *item, struct stat *st)
{
    if (folder->fd < 0 || folder->is_new ||
        fstatat(folder->fd, item->name, st, AT_SYMLINK_NOFOLLOW) < 0)
        return STANDING_ABSENT;
    struct item present = item_of(item->name, st);
    if (item_read_target(&present, folder, &receiver->target) < 0)
        return STANDING_ABSENT;
    if (may_be_rewritten(receiver->wire, folder, item))
        present.size = item->size; /* an earlier transfer may have rewritten it */
    bool is_same_type = (present.mode & S_IFMT) == (item->mode & S_IFMT);
    if (item_equal(&present, item) || (is_same_type && S_ISDIR(item->mode)))
        return STANDING_SAME;
    /* A link or a FIFO holds no work of its own beyond its target. */
    if (is_same_type && !S_ISREG(item->mode) && streq(present.target, item->target))
        return receiver->repository ? STANDING_SAME : STANDING_OLDER;
    return is_later(present.mtime, item->mtime) && !S_ISDIR(present.mode) ? STANDING_NEWER
                                                                          : STANDING_OLDER;
}

/* Why the item must not be written without --force, or 0. */
static enum transfer_note objection_to(const struct receiver *receiver, const struct item *item,
                                       enum standing standing)
{
    if (receiver->wire->rules.flags & TRANSFER_FORCE || standing == STANDING_SAME)
        return 0;
    if (receiver->repository || (standing != STANDING_ABSENT && !strcasecmp(item->name, ".git")))
        return NOTE_REPOSITORY;
    return standing == STANDING_NEWER ? NOTE_NEWER : 0;
}

void survey_begin(struct receiver *receiver)
{
    receiver_free(receiver);
    *receiver = (struct receiver){
        .wire = receiver->wire,
        .is_survey = true,
        .surveys = receiver->surveys + 1,
        .force_helps = true,
    };
}

int survey_count_file(struct receiver *receiver, struct error *err)
{
    if (receiver->surveyed == TRANSFER_FILES_MAX)
        return wire_protocol_error(err);
    if (receiver->surveyed++ % NBBY == 0) {
        buf_putc(&receiver->held, 0);
        buf_putc(&receiver->wanted, 0);
    }
    return 0;
}

static void set_latest_bit(const struct receiver *receiver, struct buf *bits)
{
    setbit((unsigned char *)bits->data, receiver->surveyed - 1);
}

/* A file that was merely touched or copied is no loss, and only its contents can tell. */
static bool is_identical(struct receiver *receiver, const struct folder *folder,
                         const struct item *item, const struct stat *present, uint64_t hash)
{
    if (!S_ISREG(item->mode) || !S_ISREG(present->st_mode) ||
        (uint64_t)present->st_size != item->size)
        return false;
    if (receiver->surveys == 1) {
        set_latest_bit(receiver, &receiver->wanted);
        receiver->wants_hashes |= !hash;
    }
    struct stat st;
    cleanup_close int fd = hash ? folder_open_file(folder, item->name, ACCESS_AS_IS, &st) : -1;
    return fd >= 0 && contents_hash(fd, item->size) == hash;
}

/* Only an empty directory gives way to a file, unless --delete can empty it. */
static int survey_directory_in_the_way(struct receiver *receiver, const struct folder *folder,
                                       const char *name, struct error *err)
{
    cleanup_folder struct folder in_the_way = folder_at(folder, name);
    cleanup_scan struct scan scan = { 0 };
    if (folder_open(&in_the_way, ACCESS_READ, err) < 0 || scan_names(&scan, &in_the_way, err) < 0)
        return -1;
    int goes = scan.count == 0;
    if (!goes && receiver->wire->rules.flags & TRANSFER_DELETE)
        goes = survey_extra_entry(receiver, folder, name, err);
    if (goes == 0)
        note_refusal(receiver, NOTE_NOT_EMPTY, folder, name);
    return MIN(goes, 0);
}

int survey_item(struct receiver *receiver, const struct folder *folder, const struct item *item,
                uint64_t hash, struct error *err)
{
    struct stat present = { 0 };
    enum standing standing = compare(receiver, folder, item, &present);
    enum transfer_note objection = objection_to(receiver, item, standing);
    if (objection && is_identical(receiver, folder, item, &present, hash)) {
        map_add(&receiver->identical, span_of(path_in_tree(receiver, folder, item->name)),
                NO_BYTES);
        if (present.st_mode == item->mode || receiver->repository)
            standing = STANDING_SAME;
    } else if (objection) {
        note_refusal(receiver, objection, folder, item->name);
    }
    if (standing == STANDING_SAME && S_ISREG(item->mode))
        set_latest_bit(receiver, &receiver->held);
    if (standing == STANDING_SAME)
        return 0;
    if (S_ISDIR(present.st_mode) &&
        survey_directory_in_the_way(receiver, folder, item->name, err) < 0)
        return -1;
    note_change(receiver, standing == STANDING_ABSENT ? NOTE_ADD : NOTE_REPLACE, folder,
                item->name);
    if (receiver->changes.len + receiver->refusals.len > NOTES_MAX)
        return error_set(err, E2BIG, "there are too many changes to list");
    return 0;
}

static int deliver_notes(struct wire *wire, const struct buf *notes, struct error *err)
{
    struct span rest = buf_span(notes);
    for (const char *note; (note = list_next(&rest));) {
        if (wire->noted) {
            wire->noted((unsigned char)*note, note + 1);
            continue;
        }
        size_t mark = message_begin(&wire->out, TRANSFER_NOTE);
        put_u8(&wire->out, (uint8_t)*note);
        put_string(&wire->out, note + 1);
        message_end(&wire->out, mark);
    }
    return wire_flush(wire, err);
}

int survey_end(struct receiver *receiver, bool is_asked, struct error *err)
{
    struct wire *wire = receiver->wire;
    bool repeats = is_asked && receiver->wants_hashes;
    if (!repeats) {
        if (deliver_notes(wire, receiver->refused ? &receiver->refusals : &receiver->changes, err))
            return -1;
        if (receiver->refused)
            return error_set(err, EEXIST, "nothing was copied, because of %zu path%s; %s",
                             receiver->refused, receiver->refused == 1 ? "" : "s",
                             receiver->force_helps
                                 ? "--exclude leaves one out, and --force replaces them all"
                                 : "--exclude leaves one out");
        receiver->is_survey = false;
        if (receiver->wanted.len)
            memset(receiver->wanted.data, 0, receiver->wanted.len);
    }
    if (!is_asked)
        return 0;
    size_t mark = message_begin(&wire->out, TRANSFER_HELD);
    put_bytes(&wire->out, buf_span(&receiver->held));
    put_bytes(&wire->out, buf_span(&receiver->wanted));
    message_end(&wire->out, mark);
    return wire_flush(wire, err) < 0 ? -1 : repeats;
}

int admit(struct receiver *receiver, const struct folder *folder, const struct item *item,
          struct error *err)
{
    struct stat present = { 0 };
    enum standing standing = compare(receiver, folder, item, &present);
    if (!objection_to(receiver, item, standing))
        return standing != STANDING_SAME;
    const char *path = path_in_tree(receiver, folder, item->name);
    if (map_find(receiver->identical, span_of(path)) && S_ISREG(item->mode) &&
        (uint64_t)present.st_size == item->size)
        return present.st_mode != item->mode && !receiver->repository;
    return error_set(err, EEXIST, "%.300s changed during the transfer, and was not replaced", path);
}
