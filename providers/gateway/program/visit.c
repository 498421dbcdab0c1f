/* Tells the daemon of each connection that is tried, for journal/network. */
#include "providers/gateway/program/connection.h"

static struct channel *to_journal;

static void on_closed(struct channel *channel, const struct error *err, struct span result)
{
    to_journal = NULL;
}

void visits_accept(struct channel *channel)
{
    static const struct channel_ops ops = { .closed = on_closed };
    channel_accept(to_journal = channel, &ops, NULL);
}

static void send_record(const struct connection *connection, enum visit_record type,
                        const char *verdict, const char *reason)
{
    const struct visit *visit = &connection->visit;
    cleanup_buf struct buf secrets = { 0 };
    cleanup_buf struct buf record = { 0 };
    for (size_t i = 0; i < visit->secrets.count; i++)
        list_add(&secrets, visit->secrets.word[i]);
    size_t mark = message_begin(&record, type);
    put_u64(&record, visit->id);
    put_string(&record, visit->destination.host);
    put_u32(&record, visit->destination.port);
    put_string(&record, verdict);
    put_string(&record, streq(verdict, VERDICT_ALLOWED) ? visit->rule : NULL);
    put_string(&record, reason);
    put_bytes(&record, buf_span(&secrets));
    put_string(&record, connection->run);
    put_u64(&record, visit->sent);
    put_u64(&record, visit->received);
    message_end(&record, mark);
    if (to_journal)
        channel_write(to_journal, buf_span(&record));
}

void visit_begin(struct connection *connection, const struct destination *destination)
{
    static uint64_t last_id;
    connection->visit = (struct visit){ ++last_id, *destination };
}

void visit_report(struct connection *connection)
{
    send_record(connection, VISIT_OPEN, VERDICT_ALLOWED, NULL);
}

void visit_end(struct connection *connection, const char *verdict, const char *reason)
{
    struct visit *visit = &connection->visit;
    if (visit->id)
        send_record(connection, VISIT_CLOSED, verdict, reason);
    free(visit->rule);
    words_free(&visit->secrets);
    *visit = (struct visit){ 0 };
}
