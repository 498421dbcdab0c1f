/* The daemon's half of the conversation; bootstrap.sh is the other. */
#include "providers/kit/shell/bootstrap.h"

#include "common/protocol.h"
#include "providers/kit/guest_image.h"
#include "providers/kit/shell/script.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/utsname.h>

enum {
    HEARD_LIMIT = MIB, /* of everything before the greeting */
    NOISE_LIMIT = 240, /* quoted in an error */
};

/* What terminals and their clients like to act on, with ssh's escape character first. */
#define PROBE "~~\x03\x04\x0f\x10\x11\x13\x16\x1a\x1c\x1d\r\x7f."

enum phase {
    UNANSWERED,
    TALKING,
    RELAYING, /* waits for the greeting */
    REFUSED,  /* the script failed, and undid its work */
};

struct bootstrap {
    struct stream stream; /* what it becomes */
    struct stream *shell;
    bootstrap_done_fn *done; /* NULL once it has been called */
    void *context;
    enum phase phase;
    char mark[18]; /* starts each of the script's own lines */
    const char *greeting;
    const struct guest_image *image;
    struct buf to_send, heard, noise, facts;
    size_t heard_in_all;
    struct error failure; /* the first; after the greeting, why the stream has ended */
    bool has_finished, has_uploaded, is_passed_on;
    struct timer timer;
};

void bootstrap_free(struct bootstrap *self)
{
    if (!self)
        return;
    self->shell->close(self->shell);
    timer_stop(&self->timer);
    buf_free(&self->to_send);
    buf_free(&self->heard);
    buf_free(&self->noise);
    buf_free(&self->facts);
    free(self);
}

static void conclude(struct bootstrap *self, const struct error *err)
{
    const struct error outcome = self->failure.code || !err ? self->failure : *err;
    timer_stop(&self->timer);
    steal (&self->done)(self->context, outcome.code ? &outcome : NULL);
}

/* Adds what the shell printed last, which is usually the cause. */
static void conclude_with_noise(struct bootstrap *self, const struct error *err)
{
    struct span noise = text_trim(buf_span(&self->noise));
    conclude(self, noise.len ? ERROR(err->code, "%s (%.*s)", err->text, (int)noise.len, noise.data)
                             : err);
}

static void send_more(struct bootstrap *self)
{
    if (self->to_send.len)
        buf_drop(&self->to_send, self->shell->write(self->shell, buf_span(&self->to_send)));
}

static void on_hello(struct bootstrap *self, const char *text)
{
    self->phase = TALKING;
    timer_stop(&self->timer);
}

static void on_terminal(struct bootstrap *self, const char *text)
{
    buf_puts(&self->to_send, "\n" PROBE "\n");
}

static void on_probe(struct bootstrap *self, const char *text)
{
    if (streq(text, PROBE)) {
        buf_putc(&self->to_send, '\n');
        return;
    }
    self->has_finished = true;
    self->phase = REFUSED;
    error_format(&self->failure, EREMOTEIO,
                 "the terminal changes the bytes that cross it: ask for none, or for no escape "
                 "character (ssh -T, or ssh -e none)");
}

/* With no helper to name, an empty answer has the script undo its work before it fails. */
static void on_machine(struct bootstrap *self, const char *machine)
{
    const struct guest_image *image = guest_image(machine, &self->failure);
    if (image)
        script_name_image(&self->to_send, self->image = image);
    else
        buf_putc(&self->to_send, '\n');
}

static void on_send(struct bootstrap *self, const char *text)
{
    if (!self->has_uploaded)
        buf_add_span(&self->to_send, self->image->bytes);
    self->has_uploaded = true;
}

static void on_fact(struct bootstrap *self, const char *text)
{
    list_add(&self->facts, text);
}

static void on_relaying(struct bootstrap *self, const char *text)
{
    self->phase = RELAYING;
}

static void on_finished(struct bootstrap *self, const char *text)
{
    self->has_finished = true;
}

static const struct saying {
    const char *word;
    void (*act)(struct bootstrap *self, const char *text);
    int code; /* of a failure */
} sayings[] = {
    { "hello", on_hello },          { "terminal", on_terminal }, { "probe", on_probe },
    { "machine", on_machine },      { "send", on_send },         { "fact", on_fact },
    { "relaying", on_relaying },    { "finished", on_finished }, { "gone", NULL, ENODEV },
    { "stopped", NULL, EHOSTDOWN }, { "invalid", NULL, EINVAL }, { "failed", NULL, EREMOTEIO },
};

/* What follows `word` and a space, or NULL. */
static const char *after_word(const char *text, const char *word)
{
    const char *rest = after_prefix(text, word);
    return !rest || *rest == '\0' ? rest : *rest == ' ' ? rest + 1 : NULL;
}

static void add_noise(struct bootstrap *self, struct span line)
{
    line = text_trim(line);
    if (line.len)
        buf_printf(&self->noise, "%.*s ", (int)line.len, line.data);
    if (self->noise.len > NOISE_LIMIT)
        buf_drop(&self->noise, self->noise.len - NOISE_LIMIT);
}

/* Gives false once it has concluded, when `self` may be gone. */
static bool hear_line(struct bootstrap *self, struct span line)
{
    cleanup_free char *text = xstrndup(line.data, line.len);
    const char *said = after_word(text, self->mark), *rest = NULL;
    for_each_row (saying, sayings) {
        if (!said || !(rest = after_word(said, saying->word)))
            continue;
        if (saying->code) {
            self->phase = REFUSED;
            conclude_with_noise(self, ERROR(saying->code, "%s", rest));
            return false;
        }
        buf_clear(&self->noise);
        saying->act(self, rest);
    }
    if (!said)
        add_noise(self, line);
    if (!self->has_finished)
        return true;
    conclude(self, NULL);
    return false;
}

static void seek_greeting(struct bootstrap *self)
{
    struct span heard = buf_span(&self->heard);
    const char *found = memmem(heard.data, heard.len, self->greeting, strlen(self->greeting));
    if (found) {
        buf_drop(&self->heard, (size_t)(found - heard.data));
        conclude(self, NULL);
    }
}

static void converse(struct bootstrap *self)
{
    while (self->phase != RELAYING && memchr(buf_span(&self->heard).data, '\n', self->heard.len)) {
        struct span rest = buf_span(&self->heard), line;
        text_next_line(&rest, &line);
        if (!hear_line(self, line))
            return;
        buf_drop(&self->heard, self->heard.len - rest.len);
    }
    send_more(self);
    if (self->phase == RELAYING)
        seek_greeting(self);
}

static void on_data(struct stream *shell, struct span bytes)
{
    struct bootstrap *self = shell->user;
    if (self->is_passed_on) {
        self->stream.on_data(&self->stream, bytes);
        return;
    }
    self->heard_in_all += bytes.len;
    if (self->heard_in_all <= HEARD_LIMIT) {
        buf_add_span(&self->heard, bytes);
        if (self->done)
            converse(self);
        return;
    }
    const struct error *flood = ERROR(EREMOTEIO, "over 1 MiB of output came in place of a shell");
    if (self->done)
        conclude(self, flood);
    else
        self->failure = *flood;
}

static void on_drain(struct stream *shell)
{
    struct bootstrap *self = shell->user;
    if (self->stream.on_drain)
        self->stream.on_drain(&self->stream);
    else
        send_more(self);
}

static void on_end(struct stream *shell, const struct error *why)
{
    struct bootstrap *self = shell->user;
    if (self->is_passed_on) {
        self->stream.on_end(&self->stream, why);
    } else if (!self->done) {
        self->failure = *why;
    } else {
        add_noise(self, buf_span(&self->heard));
        conclude_with_noise(self, why);
    }
}

static void on_silence(struct timer *timer)
{
    struct bootstrap *self = container_of(timer, struct bootstrap, timer);
    conclude(self, ERROR(EHOSTUNREACH, "no shell has answered"));
}

static void on_no_image(struct timer *timer)
{
    conclude(container_of(timer, struct bootstrap, timer), NULL);
}

struct bootstrap *bootstrap_start(struct stream *shell, const struct bootstrap_spec *spec,
                                  bootstrap_done_fn *done, void *context)
{
    struct bootstrap *self = NEW(struct bootstrap);
    self->shell = shell;
    self->done = done;
    self->context = context;
    self->greeting = spec->greeting ? spec->greeting : GUEST_GREETING;
    snprintf(self->mark, sizeof self->mark, "%016" PRIx64, random_id());
    shell->user = self;
    shell->on_data = on_data;
    shell->on_drain = on_drain;
    shell->on_end = on_end;

    /* Most sandboxes are machines like this one, and a right guess saves a round trip. */
    struct utsname host;
    uname(&host);
    self->image = guest_image(host.machine, &self->failure);
    if (!self->image) {
        timer_start(&self->timer, 0, on_no_image);
        return self;
    }
    script_write(&self->to_send, spec, self->mark, host.machine, self->image);
    send_more(self);
    if (spec->patience_ms)
        timer_start(&self->timer, spec->patience_ms, on_silence);
    return self;
}

const char *bootstrap_fact(const struct bootstrap *self, const char *key)
{
    struct span facts = buf_span(&self->facts);
    for (const char *fact; (fact = list_next(&facts));)
        if (after_word(fact, key))
            return after_word(fact, key);
    return NULL;
}

bool bootstrap_may_have_acted(const struct bootstrap *self)
{
    return self->phase == TALKING || self->phase == RELAYING;
}

static size_t write_through(struct stream *stream, struct span bytes)
{
    struct bootstrap *self = container_of(stream, struct bootstrap, stream);
    return self->failure.code ? bytes.len : self->shell->write(self->shell, bytes);
}

static void enclose_through(struct stream *stream, int fd)
{
    stream_enclose(container_of(stream, struct bootstrap, stream)->shell, fd);
}

static void close_through(struct stream *stream)
{
    bootstrap_free(container_of(stream, struct bootstrap, stream));
}

static void replay(struct timer *timer)
{
    struct bootstrap *self = container_of(timer, struct bootstrap, timer);
    cleanup_buf struct buf heard = self->heard;
    self->heard = (struct buf){ 0 };
    self->is_passed_on = !self->failure.code;
    if (self->is_passed_on)
        self->stream.on_data(&self->stream, buf_span(&heard));
    else
        self->stream.on_end(&self->stream, ERROR(self->failure.code, "%s", self->failure.text));
}

struct stream *bootstrap_stream(struct bootstrap *self)
{
    self->stream =
        (struct stream){ write_through, close_through, self->shell->flight_limit, enclose_through };
    buf_free(&self->to_send);
    timer_start(&self->timer, 0, replay);
    return &self->stream;
}
