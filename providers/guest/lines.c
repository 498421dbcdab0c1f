#include "providers/guest/lines.h"

#include "common/armor.h"
#include "common/file.h"

#include <poll.h>

/* A loss shows only in the line after it, so empty lines follow the last, after these pauses. */
static const int pauses_ms[] = { 100, 400, 1500, -1 };

struct relay {
    int supervisor;
    struct armor armor;
    struct buf out;
    const int *pause;
    char in[ARMOR_WINDOW * ARMOR_PAYLOAD];
};

/* Each of these gives 1 to go on, and 0 at an end. Writes block: both readers always read. */

static int say(struct relay *self, struct span bytes, struct error *err)
{
    buf_clear(&self->out);
    armor_wrap(&self->armor, bytes, &self->out);
    return write_all(STDOUT_FILENO, buf_span(&self->out)) < 0 ? error_errno(err, "cannot write")
                                                              : 1;
}

static int pass_out(struct relay *self, struct error *err)
{
    ssize_t got = read(self->supervisor, self->in, armor_room(&self->armor));
    if (got <= 0)
        return 0;
    self->pause = pauses_ms;
    return say(self, (struct span){ self->in, (size_t)got }, err);
}

static int pass_in(struct relay *self, struct error *err)
{
    ssize_t got = read(STDIN_FILENO, self->in, sizeof self->in);
    if (got <= 0)
        return 0;
    buf_clear(&self->out);
    if (armor_unwrap(&self->armor, (struct span){ self->in, (size_t)got }, &self->out, err) < 0)
        return -1;
    return write_all(self->supervisor, buf_span(&self->out)) == 0;
}

static int turn(struct relay *self, struct error *err)
{
    struct pollfd ends[] = {
        { STDIN_FILENO, POLLIN },
        { self->supervisor, armor_room(&self->armor) ? POLLIN : 0 },
    };
    int ready = poll(ends, ARRAY_LEN(ends), *self->pause);
    if (ready < 0)
        return errno == EINTR ? 1 : error_errno(err, "cannot wait");
    if (ready == 0) {
        self->pause++;
        return say(self, NO_BYTES, err);
    }
    int result = ends[0].revents ? pass_in(self, err) : 1;
    return result > 0 && ends[1].revents ? pass_out(self, err) : result;
}

int relay_lines(int supervisor, struct error *err)
{
    static struct relay self = { .pause = pauses_ms };
    self.supervisor = supervisor;
    if (write_all(supervisor, (struct span){ "", 1 }) < 0 ||
        write_all(STDOUT_FILENO, span_of(ARMOR_GREETING)) < 0)
        return error_errno(err, "cannot greet");
    int result;
    while ((result = turn(&self, err)) > 0)
        continue;
    return result;
}
