/* Lies about connections for the gateway. The cases give the sandbox reach=6000:127.0.0.1:5432. */
#include "tests/programs/liar/liar.h"

enum {
    REACHED_PORT = 6000,
    HOSTS_PORT = 5432,
};

static void put_arrival(struct buf *out, uint8_t kind, struct span name, uint32_t port,
                        const char *run)
{
    size_t mark = message_begin(out, kind);
    put_u32(out, (uint32_t)name.len + 1);
    buf_add_span(out, name);
    buf_putc(out, '\0');
    put_u32(out, port);
    put_string(out, run);
    message_end(out, mark);
}

/* Each is told once, in this order, and then the offers are left unused. */
static void false_arrivals(struct talk *talk, struct buf *out)
{
    static const struct {
        uint8_t kind;
        struct span name;
        uint32_t port;
    } arrivals[] = {
#define NAMED(text) { text, sizeof(text) - 1 }
        { ARRIVAL_REACH, NAMED(""), HOSTS_PORT },
        { ARRIVAL_REACH, NAMED(""), REACHED_PORT + 65536 },
        { ARRIVAL_NAME, NAMED("127.0.0.1"), HOSTS_PORT },
        { ARRIVAL_NAME, NAMED("localhost"), HOSTS_PORT },
        { ARRIVAL_NAME, NAMED("localhost\0.example.org"), HOSTS_PORT },
        { ARRIVAL_NAME, NAMED("\033]0;escape\a\n\"\xff"), HOSTS_PORT },
        { 99, NAMED("localhost"), REACHED_PORT },
    };
    static size_t told;
    if (told < ARRAY_LEN(arrivals))
        put_arrival(out, arrivals[told].kind, arrivals[told].name, arrivals[told].port,
                    "../escape");
    else if (told == ARRAY_LEN(arrivals))
        buf_puts(out, "\xff\xff\xff\x7f\1 a message of 2 GiB");
    told++;
}

static void refused_arrival(struct talk *talk, struct buf *out)
{
    put_arrival(out, ARRIVAL_REACH, NO_BYTES, 1, "");
}

/* It never reads what comes back, and never ends a connection. */
static void greedy_arrival(struct talk *talk, struct buf *out)
{
    if (talk->turn == 0) {
        put_arrival(out, ARRIVAL_REACH, NO_BYTES, REACHED_PORT, "");
        return;
    }
    memset(buf_room(out, 64 * KIB), 'x', 64 * KIB);
    out->len += 64 * KIB;
}

const struct lie gateway_lies[] = {
    { "false-arrivals", SERVICE_ACCEPT, false_arrivals },
    { "connection-storm", SERVICE_ACCEPT, refused_arrival, THEN_FAILING },
    { "endless-uploads", SERVICE_ACCEPT, greedy_arrival, ENDLESSLY },
    { 0 },
};
