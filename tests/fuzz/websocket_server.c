/* The helper's WebSocket server, which anything that reaches its port can talk to. */
#include "common/protocol.h"
#include "providers/guest/websocket/websocket.h"
#include "tests/fuzz/fuzz.h"

#define KEY "box@1.0123456789abcdef"
#define UPGRADE                                                                                    \
    "GET /link HTTP/1.1\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"                    \
    "Sec-WebSocket-Key: MDEyMzQ1Njc4OWFiY2RlZg==\r\n"
#define ADMITTED UPGRADE GUEST_KEY_HEADER ": " KEY "\r\n\r\n"

void sow(void)
{
    SEED(UPGRADE "\r\n");
    SEED(ADMITTED "\x82\x83mask123\x89\x82maskhi\x88\x80mask");
    SEED(ADMITTED "\x02\xfe\0\2mask12\x8a\x80mask\x80\xff\0\0\0\0\0\0\0\1mask3");
    SEED(ADMITTED "\x82\xff\xff\xff\xff\xff\xff\xff\xff\xffmask and no end");
}

static void parse(struct pieces *pieces, struct buf *outcome)
{
    struct span input = pieces->rest, piece;
    struct websocket_server server = { KEY };
    bool goes_on = true;
    while (goes_on && next_piece(pieces, &piece))
        goes_on = websocket_server_hear(&server, piece);
    check(server.is_open ? memmem(input.data, input.len, KEY, strlen(KEY)) != NULL
                         : server.stream.len == 0);
    check(server.stream.len <= input.len && server.to_client.len <= input.len + KIB);
    buf_printf(outcome, "%d %zu ", goes_on, server.stream.len);
    buf_add_span(outcome, buf_span(&server.stream));
    buf_add_span(outcome, buf_span(&server.to_client));
    websocket_server_free(&server);
}

void fuzz(struct span input)
{
    check_any_cut(input, parse);
}
