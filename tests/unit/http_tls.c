#include "common/file.h"
#include "providers/io/child.h"
#include "tests/unit/http_server.h"

#include <criterion/criterion.h>

TestSuite(http_tls, .timeout = 60);

static struct buf port;

static void on_port(struct stream *stream, struct span bytes)
{
    buf_add_span(&port, bytes);
}

static void on_end(struct stream *stream, const struct error *why)
{
    cr_assert_fail("%s", why->text);
}

Test(http_tls, verifies_the_authority_and_the_name)
{
    char dir[] = "/tmp/sbxt.XXXXXX";
    struct endpoint *endpoint = &server.endpoint;
    struct error err;
    cr_assert(mkdtemp(dir) && chdir(dir) == 0);
    serve(REPLY(200, "{}"));
    char *argv[] = { SOURCE_DIR "/tests/programs/tls-front", dir, endpoint->url, NULL };
    struct stream *front = child_stream(&(struct child_spec){ argv });
    front->on_data = on_port;
    front->on_end = on_end;
    run_until(strchr(buf_string(&port), '\n'));
    cleanup_free char *url = xasprintf("https://127.0.0.1:%s", port.data);
    cr_assert_eq(endpoint_set_url(endpoint, url, &err), 0);

    set_string(&endpoint->server_name, "front.test");
    cr_assert_eq(call(NULL, "POST"), EHOSTUNREACH);
    assert_has(got.error.text, "certificate");
    cr_assert_eq(read_pem("ca.pem", &endpoint->authority, &err), 0);
    cr_assert_neq(call(NULL, "POST"), 0, "it has no certificate of its own");
    cr_assert_eq(read_pem("cert.pem", &endpoint->certificate, &err), 0);
    cr_assert_eq(read_pem("key.pem", &endpoint->key, &err), 0);
    cr_assert_eq(call(NULL, "GET"), 0, "%s", got.error.text);
    assert_has(server.requests.word[0], "Host: 127.0.0.1:");
    set_string(&endpoint->server_name, "other.test");
    cr_assert_eq(call(NULL, "GET"), EHOSTUNREACH);
    cr_assert_eq(server.requests.count, 1);
    front->close(front);
    remove_tree(AT_FDCWD, dir);
}
