#include "common/base64.h"
#include "common/json.h"
#include "common/sha1.h"
#include "providers/io/child.h"
#include "providers/kit/tar.h"
#include "providers/kit/yaml.h"
#include "tests/unit/http_server.h"

#include <criterion/criterion.h>

TestSuite(http_formats, .timeout = 60);

Test(http_formats, base64_matches_rfc_4648)
{
    static const char *const encoded[] = { "", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=" };
    for (size_t len = 0; len < ARRAY_LEN(encoded); len++) {
        cleanup_buf struct buf text = { 0 };
        cleanup_buf struct buf bytes = { 0 };
        base64_encode(&text, (struct span){ "fooba", len });
        cr_assert_str_eq(buf_string(&text), encoded[len]);
        cr_assert(base64_decode(&bytes, buf_span(&text)));
        cr_assert(bytes.len == len && memcmp(buf_string(&bytes), "fooba", len) == 0);
    }
    cleanup_buf struct buf out = { 0 };
    cr_assert(base64_decode(&out, span_of("-_\r\n8")));
    cr_assert_str_eq(buf_string(&out), "\xfb\xff");
    cr_assert_not(base64_decode(&out, span_of("Zm9vY")));
    cr_assert_not(base64_decode(&out, span_of("Zg==Zg")));
    cr_assert_not(base64_decode(&out, span_of("Z*")));
}

Test(http_formats, the_handshake_matches_rfc_6455)
{
    cleanup_buf struct buf accept = { 0 };
    websocket_accept(&accept, span_of("dGhlIHNhbXBsZSBub25jZQ=="));
    cr_assert_str_eq(buf_string(&accept), "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
}

static void keep_output(void *context, const struct child_result *result)
{
    cr_assert_eq(result->error.code, 0, "%s", result->error.text);
    buf_add_span(context, result->output);
}

Test(http_formats, tar_reads_our_archives)
{
    cleanup_buf struct buf archive = { 0 };
    cleanup_buf struct buf listing = { 0 };
    cleanup_free char *name = xasprintf("d/%0120d", 7);
    tar_add(&archive, &(struct tar_entry){ "d/", 01777 });
    tar_add(&archive, &(struct tar_entry){ name, 0755, 1000680000, 5, span_of("contents") });
    tar_end(&archive);
    char *argv[] = { "sh", "-c", "tar -xOvv --numeric-owner 2>&1", NULL };
    child_run(&(struct child_spec){ argv, .input = buf_span(&archive) }, keep_output, &listing);
    run_until(listing.len);
    const char *const parts[] = { "drwxrwxrwt 0/0", "-rwxr-xr-x 1000680000/5", name, "contents" };
    for_each_row (part, parts)
        assert_has(buf_string(&listing), *part);
}

Test(http_formats, yaml_becomes_json)
{
    struct error err;
    json_auto_t *json = yaml_to_json(span_of("\xef\xbb\xbf"
                                             "base: &b {insecure: true, port: 0443}\r\n"
                                             "users:\r\n"
                                             "- name: \"true\"\r\n"
                                             "  <<: *b\r\n"
                                             "  none:\r\n"),
                                     &err);
    cr_assert_not_null(json, "%s", err.text);
    cr_assert_str_eq(dig_text(json, "users.0.name"), "true");
    cr_assert_str_eq(dig_text(json, "users.0.port"), "0443");
    cr_assert(dig_flag(json, "users.0.insecure"));
    cr_assert(json_is_null(dig(json, "users.0.none")));
    cr_assert_null(dig(json, "users.1.name.deeper"));
    cr_assert(json_is_null(yaml_to_json(span_of("# nothing\n"), &err)));
}

Test(http_formats, bad_yaml_names_its_line_and_quotes_nothing)
{
    cleanup_buf struct buf deep = { 0 };
    buf_puts(&deep, "a: 1\nb: ");
    for (int i = 0; i < 1000; i++)
        buf_putc(&deep, '[');
    const char *const texts[] = { "a: 1\nb: \"secret", "a: 1\nb: &s [*s]", "a: 1\n[secret]: 1",
                                  buf_string(&deep) };
    for_each_row (text, texts) {
        struct error err;
        cr_assert_null(yaml_to_json(span_of(*text), &err));
        assert_has(err.text, "line 2: ");
        cr_assert_null(strstr(err.text, "secret"));
    }
}
