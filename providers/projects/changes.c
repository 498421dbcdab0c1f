#include "providers/projects/changes.h"

#include "common/projects.h"
#include "common/text.h"
#include "providers/projects/ignore.h"

#include <limits.h>

/* All that the helper may say before the contents: paths and ignore rules. */
#define SURVEY_BYTES_MAX (256 * MIB)

/* What the helper says of a change, beside its path. */
struct change_note {
    bool is_old, is_directory;
    uint64_t size;      /* of both sides */
    uint32_t ignorable; /* how much of the path ignore rules judge, as PROJECT_CHANGE has it */
};

struct change_survey {
    const struct change_reader *reader;
    struct ignore_rules rules;
    struct words paths;
    struct buf notes;          /* an array of struct change_note, one for each path */
    struct buf wanted;         /* the numbers of the changes to fetch, packed */
    struct words repositories; /* two words for each */
    size_t heard;              /* bytes */
};

static const struct change_note *note_at(const struct change_survey *survey, size_t number)
{
    return (const struct change_note *)(const void *)survey->notes.data + number;
}

static int nonsense(struct error *err)
{
    return error_set(err, EPROTO, "the helper's answer about the changes is malformed");
}

/* Whether it leads down from the top, and through no .git. */
static bool is_patchable(struct span path)
{
    cleanup_free char *copy = xstrndup(path.data, path.len);
    for (char *rest = copy, *name; (name = strsep(&rest, "/"));)
        if (!is_plain_name(name) || is_dot_git(name))
            return false;
    return path.len < PATH_MAX;
}

static int take_change(struct change_survey *survey, struct reader *in, struct error *err)
{
    const char *path = get_string(in);
    struct change_note note = { .is_old = get_u32(in) != 0 };
    uint64_t old_size = get_u64(in);
    note.is_directory = S_ISDIR(get_u32(in));
    uint64_t new_size = get_u64(in);
    note.ignorable = get_u32(in);
    if (in->bad || !is_patchable(span_of(path)) || survey->paths.count == PROJECT_CHANGES_MAX ||
        note.ignorable > strlen(path) || (note.ignorable && !strchr("/", path[note.ignorable])))
        return nonsense(err);
    note.size = MIN(old_size, UINT64_C(1) << 42) + MIN(new_size, UINT64_C(1) << 42);
    words_add(&survey->paths, path);
    buf_add(&survey->notes, &note, sizeof note);
    return 0;
}

static bool is_patchable_directory(const char *path)
{
    const size_t len = strlen(path);
    return len && path[len - 1] == '/' && is_patchable((struct span){ path, len - 1 });
}

static int take_repository(struct change_survey *survey, struct reader *in, struct error *err)
{
    const char *place = get_string(in), *dot_git = get_string(in);
    if (in->bad || !survey->reader->take_repositories || !is_patchable_directory(place))
        return nonsense(err);
    words_add(&survey->repositories, place);
    words_add(&survey->repositories, dot_git);
    return 0;
}

static int take_rules(struct change_survey *survey, struct reader *in, struct error *err)
{
    const char *directory = get_string(in);
    struct span text = get_bytes(in);
    if (in->bad || (*directory && !is_patchable_directory(directory)))
        return nonsense(err);
    return ignore_add(&survey->rules, directory, text, err);
}

static int hear_round(struct change_survey *survey, struct error *err)
{
    for (struct message message; wire_next(survey->reader->wire, &message, err) == 0;) {
        if (message.type == PROJECT_END)
            return 0;
        /* Rules become a file here and a repository a directory, and each takes a block. */
        survey->heard += message.body.rest.len + (message.type == PROJECT_CHANGE ? 0 : 4 * KIB);
        if (survey->heard > SURVEY_BYTES_MAX)
            return error_set(err, EFBIG,
                             "the changed paths and their ignore rules are over %zu MiB",
                             SURVEY_BYTES_MAX / MIB);
        if ((message.type == PROJECT_CHANGE       ? take_change(survey, &message.body, err)
             : message.type == PROJECT_RULES      ? take_rules(survey, &message.body, err)
             : message.type == PROJECT_REPOSITORY ? take_repository(survey, &message.body, err)
                                                  : nonsense(err)) < 0)
            return -1;
    }
    return -1;
}

/* No rule hides a change to a file that git tracks, or that was there from the start. */
static bool is_always_shown(const struct change_survey *survey, size_t number)
{
    const struct manifest *manifest = survey->reader->manifest;
    if (!note_at(survey, number)->ignorable)
        return true;
    if (note_at(survey, number)->is_directory)
        return false;
    return manifest ? manifest_find(manifest, survey->paths.word[number]) != NULL
                    : note_at(survey, number)->is_old;
}

/* Sorts the changes from `first` on into those to fetch, directories to expand, and the ignored. */
static int judge_round(struct change_survey *survey, size_t first, struct buf *to_expand,
                       struct error *err)
{
    const size_t count = survey->paths.count;
    cleanup_free bool *is_ignored = xcalloc(count - first + 1, sizeof *is_ignored);
    cleanup_words struct words judged = { 0 };
    bool needs_rules = false;
    for (size_t i = first; i < count; i++) {
        needs_rules |= !is_always_shown(survey, i);
        const struct change_note *note = note_at(survey, i);
        const char *whole = survey->paths.word[i];
        cleanup_free char *path =
            xstrndup(whole, note->ignorable ? note->ignorable : strlen(whole));
        words_add(&judged, path);
        if ((note->is_directory || !streq(path, whole)) &&
            ignore_note_directory(&survey->rules, path, err) < 0)
            return -1;
    }
    if (needs_rules && ignore_check(&survey->rules, judged.word, judged.count, is_ignored, err) < 0)
        return -1;
    for (size_t i = first; i < count; i++)
        if (!is_ignored[i - first] || is_always_shown(survey, i))
            put_u32(note_at(survey, i)->is_directory ? to_expand : &survey->wanted, (uint32_t)i);
    return 0;
}

static int ask(struct wire *wire, enum project_message type, struct span numbers, struct error *err)
{
    size_t mark = message_begin(&wire->out, type);
    buf_add_span(&wire->out, numbers);
    message_end(&wire->out, mark);
    return wire_flush(wire, err);
}

static int survey_changes(struct change_survey *survey, struct error *err)
{
    for (;;) {
        cleanup_buf struct buf to_expand = { 0 };
        const size_t first = survey->paths.count;
        if (hear_round(survey, err) < 0 || judge_round(survey, first, &to_expand, err) < 0)
            return -1;
        if (!to_expand.len)
            return 0;
        if (ask(survey->reader->wire, PROJECT_EXPAND, buf_span(&to_expand), err) < 0)
            return -1;
    }
}

static int judge_repositories(const struct change_survey *survey, struct error *err)
{
    const struct change_reader *reader = survey->reader;
    const struct words *named = &survey->repositories;
    cleanup_words struct words paths = { 0 };
    cleanup_words struct words found = { 0 };
    if (!reader->take_repositories)
        return 0;
    for (size_t i = 0; i < named->count; i += 2) {
        cleanup_free char *path = xstrndup(named->word[i], strlen(named->word[i]) - 1);
        words_add(&paths, path);
        if (ignore_note_directory(&survey->rules, path, err) < 0)
            return -1;
    }
    cleanup_free bool *is_ignored = xcalloc(paths.count + 1, sizeof *is_ignored);
    if (ignore_check(&survey->rules, paths.word, paths.count, is_ignored, err) < 0)
        return -1;
    for (size_t i = 0; i < named->count; i++)
        if (!is_ignored[i / 2])
            words_add(&found, named->word[i]);
    return reader->take_repositories(reader->kept, &found, err);
}

static int too_large(const char *path, struct error *err)
{
    return error_set(err, EFBIG,
                     "the changed files, before and after, are over the %zu MiB that a diff can "
                     "hold: remove, ignore or pull large ones such as %s",
                     DIFF_BYTES_MAX / MIB, path);
}

static int check_size(const struct change_survey *survey, struct error *err)
{
    uint64_t total = 0, most = 0;
    const char *largest = "";
    for (struct reader in = { buf_span(&survey->wanted) }; in.rest.len;) {
        uint32_t number = get_u32(&in);
        uint64_t size = note_at(survey, number)->size;
        largest = size > most ? survey->paths.word[number] : largest;
        most = MAX(most, size);
        total += size;
    }
    return total > DIFF_BYTES_MAX ? too_large(largest, err) : 0;
}

static int hear_side(struct wire *wire, const char *path, struct file_side *side, size_t *allowed,
                     struct error *err)
{
    for (struct message message; wire_next(wire, &message, err) == 0;) {
        const struct span data = message.body.rest;
        if (message.type == PROJECT_VERSION) {
            side->mode = get_u32(&message.body);
            bool is_possible = side->mode == git_mode(side->mode) && !message.body.bad;
            return is_possible && (side->mode || !side->contents.len) ? 0 : nonsense(err);
        }
        if (message.type != PROJECT_DATA || !data.len)
            return nonsense(err);
        if (data.len > *allowed)
            return too_large(path, err);
        *allowed -= data.len;
        buf_add_span(&side->contents, data);
    }
    return -1;
}

static int check_against_base(const struct manifest *manifest, struct changed_file *file,
                              struct error *err)
{
    const struct manifest_entry *copied = manifest_find(manifest, file->path);
    if (!copied) { /* The workspace had it before the project came, so to the project it is new. */
        file->old.mode = 0;
        buf_clear(&file->old.contents);
    } else if (copied->contents !=
               manifest_hash(manifest, file->old.mode, buf_span(&file->old.contents))) {
        return error_set(err, EUCLEAN,
                         "checkpoint " PROJECT_BASE " no longer has what was copied from the host: "
                         "something in the sandbox has altered its copy of %s",
                         file->path);
    }
    return 0;
}

static bool differs(const struct changed_file *file)
{
    const struct span old = buf_span(&file->old.contents), new = buf_span(&file->new.contents);
    return file->old.mode != file->new.mode || old.len != new.len ||
           memcmp(old.data, new.data, old.len) != 0;
}

static void changed_file_free(struct changed_file *file)
{
    buf_free(&file->old.contents);
    buf_free(&file->new.contents);
}

static int fetch_changes(const struct change_survey *survey, struct error *err)
{
    const struct change_reader *reader = survey->reader;
    size_t allowed = DIFF_BYTES_MAX;
    if (check_size(survey, err) < 0 ||
        ask(reader->wire, PROJECT_FETCH, buf_span(&survey->wanted), err) < 0)
        return -1;
    for (struct reader in = { buf_span(&survey->wanted) }; in.rest.len;) {
        __attribute__((cleanup(
            changed_file_free))) struct changed_file file = { survey->paths.word[get_u32(&in)] };
        if (hear_side(reader->wire, file.path, &file.old, &allowed, err) < 0 ||
            hear_side(reader->wire, file.path, &file.new, &allowed, err) < 0 ||
            (reader->is_from_base && check_against_base(reader->manifest, &file, err) < 0) ||
            (differs(&file) && reader->take(reader->context, &file, err) < 0))
            return -1;
    }
    return 0;
}

int read_changes(const struct change_reader *reader, struct error *err)
{
    struct change_survey survey = { reader, .rules.tree = "rules" };
    int result = survey_changes(&survey, err) < 0 || judge_repositories(&survey, err) < 0
                     ? -1
                     : fetch_changes(&survey, err);
    words_free(&survey.repositories);
    words_free(&survey.paths);
    buf_free(&survey.notes);
    buf_free(&survey.wanted);
    return result;
}
