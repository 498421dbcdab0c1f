/* Reading what is written to the driver's own control files, and answering it. */
#include "providers/drivers/blaxel/blaxel.h"

#include <strings.h>

static const struct form *find_form(const struct form *form, const struct words *words)
{
    for (; form->word; form++)
        if (words->count > form->operands && strcasecmp(words->word[0], form->word) == 0 &&
            (form->options || words->count == 1 + form->operands))
            return form;
    return NULL;
}

static int read_words(const struct form *form, const struct words *words, struct options *given,
                      struct error *err)
{
    for (size_t i = 1; i < words->count; i++) {
        json_auto_t *utf8 = json_string(words->word[i]);
        if (!utf8)
            return error_set(err, EINVAL, "the text is not UTF-8, which Blaxel needs");
        if (i > form->operands &&
            options_set_word(given, TABLES(form->options), words->word[i], err) < 0)
            return -1;
    }
    return 0;
}

static void release_given(struct task *task)
{
    options_free(task->data);
    free(task->data);
}

struct task *blaxel_obey(struct job *job, const struct form *forms, const char *usage)
{
    const struct form *form = find_form(forms, job->words);
    struct options given = { 0 };
    struct error err;
    error_format(&err, EINVAL, "that is not a command here; write: %s", usage);
    if (!form || read_words(form, job->words, &given, &err) < 0) {
        options_free(&given);
        job_done(job, &err);
        return NULL;
    }
    struct task *task = task_start(job, endpoint_of(job->provider), form->plan);
    task->data = memcpy(NEW(struct options), &given, sizeof given);
    task->release = release_given;
    return task;
}

const char *blaxel_operand(const struct task *task, size_t index)
{
    return task->job->words->word[1 + index];
}

const struct options *blaxel_given(const struct task *task)
{
    return task->data;
}

void blaxel_report(struct task *task, const char *const *fields)
{
    struct buf *result = &task->job->result;
    for (; *fields; fields++) {
        for (const char *at = **fields ? *fields : "-"; *at; at++)
            buf_putc(result, (unsigned char)*at < ' ' ? '?' : *at);
        buf_putc(result, fields[1] ? '\t' : '\n');
    }
}
