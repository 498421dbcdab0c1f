#include "providers/kit/form.h"

#include <strings.h>

struct filled_form {
    char *const *operands;
    struct options options;
};

static void release_form(struct filled_form *filled)
{
    options_free(&filled->options);
}

static TASK_VARIABLES(filled_form_of, struct filled_form, release_form);

static size_t first_operand(const struct form *form)
{
    return *form->word ? 1 : 0;
}

static bool fits(const struct form *form, const struct words *words)
{
    size_t needed = first_operand(form) + form->operands;
    if (words->count < needed || (words->count > needed && !form->options))
        return false;
    return !*form->word || strcasecmp(words->word[0], form->word) == 0;
}

static int read_words(const struct form *form, const struct words *words, struct options *options,
                      struct error *err)
{
    for (size_t i = 0; i < words->count; i++) {
        json_auto_t *utf8 = json_string(words->word[i]);
        if (!utf8)
            return error_set(err, EINVAL, "the text is not UTF-8, which the provider needs");
        if (i >= first_operand(form) + form->operands &&
            options_set_word(options, TABLES(form->options), words->word[i], err) < 0)
            return -1;
    }
    return 0;
}

void form_start(struct job *job, struct endpoint *endpoint, const struct form *forms,
                const char *usage)
{
    const struct form *form = forms;
    struct options options = { 0 };
    struct error err;
    while (form->word && !fits(form, job->words))
        form++;
    if (!form->word) {
        job_done(job, ERROR(EINVAL, "that is not a command here; write: %s", usage));
    } else if (read_words(form, job->words, &options, &err) < 0) {
        options_free(&options);
        job_done(job, &err);
    } else {
        *filled_form_of(task_start(job, endpoint, form->plan)) =
            (struct filled_form){ job->words->word + first_operand(form), options };
    }
}

const char *form_operand(const struct task *task, size_t index)
{
    return filled_form_of(task)->operands[index];
}

const struct options *form_options(const struct task *task)
{
    return &filled_form_of(task)->options;
}

void form_answer_fields(struct task *task, const char *const *fields)
{
    struct buf *result = &task->job->result;
    for (; *fields; fields++) {
        for (const char *at = **fields ? *fields : "-"; *at; at++)
            buf_putc(result, (unsigned char)*at < ' ' ? '?' : *at);
        buf_putc(result, fields[1] ? '\t' : '\n');
    }
}
