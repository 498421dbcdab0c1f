/* A driver's own control files: the forms of what may be written to one, and the answer. */
#pragma once

#include "providers/kit/task.h"

/* WORD OPERAND... [KEY=VALUE...]. A table of these ends with an empty row. */
struct form {
    const char *word; /* in any letter case; "" if the operands come first */
    size_t operands;
    step_fn *const *plan;
    const struct option_def *options; /* NULL if it takes none */
};

/* For a table at file scope. */
#define PLAN(...) ((step_fn *const[]){ __VA_ARGS__, NULL })

/* Follows the plan of the form that fits job->words, or fails the job and quotes `usage`. */
void form_start(struct job *job, struct endpoint *endpoint, const struct form *forms,
                const char *usage);
/* Defines a job that does so. The driver defines endpoint_of(provider). */
#define FORM_JOB(name, forms, usage)                                                               \
    void name(struct job *job)                                                                     \
    {                                                                                              \
        form_start(job, endpoint_of(job->provider), forms, usage);                                 \
    }

/* What was written. It is all UTF-8. */
const char *form_operand(const struct task *task, size_t index);
const struct options *form_options(const struct task *task);

/* Adds a line to the answer, with tabs between the fields and "-" for an empty one. */
#define form_answer(task, ...) form_answer_fields(task, (const char *const[]){ __VA_ARGS__, NULL })
void form_answer_fields(struct task *task, const char *const *fields);
