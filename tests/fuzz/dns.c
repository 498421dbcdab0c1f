/* The helper's resolver: a name that it accepts is a plain one, and its answer repeats the
 * question. */
#include "providers/guest/gateway/dns.h"
#include "tests/fuzz/fuzz.h"

#define HEADER "ab\1\0\0\1\0\0\0\0\0\0"

void sow(void)
{
    SEED(HEADER "\3API\4test\0\0\1\0\1");
    SEED(HEADER "\3a\0b\4test\0\0\x1c\0\1and an extension");
    SEED(HEADER "\xc0\x0c\0\1\0\1");
}

void fuzz(struct span input)
{
    struct dns_question question;
    if (!dns_parse(input, &question))
        return;
    check(strspn(question.name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") ==
          strlen(question.name));
    check(question.packet.len <= input.len);
    cleanup_buf struct buf answer = { 0 };
    dns_answer(&question, DNS_OK, NO_BYTES, &answer);
    check_same(span_after(buf_span(&answer), 12), span_after(question.packet, 12));
    check(!dns_parse(buf_span(&answer), &question));
}
