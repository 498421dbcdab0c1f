#include "providers/guest/gateway/dns.h"

#include <ctype.h>

enum {
    HEADER_SIZE = 12,
    LABEL_LIMIT = 63,
    FLAG_RECURSE = 0x01, /* these four are in the header's third byte */
    FLAG_AUTHORITATIVE = 0x04,
    FLAG_OPCODE = 0x78,
    FLAG_ANSWER = 0x80,
    FLAG_CAN_RECURSE = 0x80, /* in its fourth */
};

/* Type A, class IN. */
#define IPV4_RECORD "\0\1\0\1"

bool dns_parse(struct span packet, struct dns_question *question)
{
    const unsigned char *bytes = (const unsigned char *)packet.data;
    if (packet.len < HEADER_SIZE || (bytes[2] & (FLAG_ANSWER | FLAG_OPCODE)) || bytes[4] != 0 ||
        bytes[5] != 1)
        return false;
    *question = (struct dns_question){ 0 };
    size_t at = HEADER_SIZE, len = 0;
    bool is_host = true;
    while (at < packet.len && bytes[at]) {
        size_t label = bytes[at++];
        if (label > LABEL_LIMIT || at + label > packet.len ||
            len + (len > 0) + label > HOST_NAME_LIMIT)
            return false;
        if (len)
            question->name[len++] = '.';
        for (; label; label--, at++) {
            is_host &= isalnum(bytes[at]) || bytes[at] == '-' || bytes[at] == '_';
            question->name[len++] = (char)tolower(bytes[at]);
        }
    }
    if (at + 5 > packet.len)
        return false;
    if (!is_host)
        question->name[0] = '\0';
    question->wants_ipv4 = memcmp(bytes + at + 1, IPV4_RECORD, 4) == 0;
    question->packet = (struct span){ packet.data, at + 5 };
    return true;
}

void dns_answer(const struct dns_question *question, enum dns_result result, struct span ipv4,
                struct buf *out)
{
    /* A pointer to the question's name, the type, a lifetime of 30 s and the address's length. */
    static const char record[] = "\xc0\x0c" IPV4_RECORD "\0\0\0\x1e\0\4";
    const unsigned char *asked = (const unsigned char *)question->packet.data;
    const unsigned char header[HEADER_SIZE] = {
        asked[0],
        asked[1],
        FLAG_ANSWER | FLAG_AUTHORITATIVE | (asked[2] & FLAG_RECURSE),
        FLAG_CAN_RECURSE | result,
        [5] = 1,
        [7] = ipv4.len > 0,
    };
    buf_add(out, header, sizeof header);
    buf_add_span(out, span_after(question->packet, HEADER_SIZE));
    if (ipv4.len) {
        buf_add(out, record, sizeof record - 1);
        buf_add_span(out, ipv4);
    }
}
