#include "providers/gateway/program/authority.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

enum {
    /* A sandbox's clock may be behind, as after a snapshot. */
    DAYS_BEFORE = 30,
    HOST_DAYS = 300,
    AUTHORITY_DAYS = 3650,
};

struct certificate_extension {
    int id;
    const char *value;
};

struct signer {
    EVP_PKEY *key;
    X509 *certificate; /* NULL for an authority that signs its own */
};

static int fail(const char *what, struct error *err)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return error_set(err, EPROTO, "cannot %s: %s", what, reason ?: "OpenSSL gives no reason");
}

static bool add_extensions(X509 *certificate, X509 *issuer,
                           const struct certificate_extension *extension)
{
    X509V3_CTX context = { 0 };
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (; extension->value; extension++) {
        X509_EXTENSION *made = X509V3_EXT_conf_nid(NULL, &context, extension->id, extension->value);
        bool is_added = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
        if (!is_added)
            return false;
    }
    return true;
}

static X509 *issue(struct signer signer, EVP_PKEY *key, const char *name, int days,
                   const struct certificate_extension *extensions)
{
    X509 *made = key ? X509_new() : NULL, *issuer = signer.certificate ?: made;
    if (made && X509_set_version(made, X509_VERSION_3) &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), random_id()) &&
        X509_time_adj_ex(X509_getm_notBefore(made), -DAYS_BEFORE, 0, NULL) &&
        X509_time_adj_ex(X509_getm_notAfter(made), days, 0, NULL) && X509_set_pubkey(made, key) &&
        X509_NAME_add_entry_by_NID(X509_get_subject_name(made), NID_commonName, MBSTRING_ASC,
                                   (const unsigned char *)name, -1, -1, 0) &&
        X509_set_issuer_name(made, X509_get_subject_name(issuer)) &&
        add_extensions(made, issuer, extensions) && X509_sign(made, signer.key, EVP_sha256()))
        return made;
    X509_free(made);
    return NULL;
}

/* Strict verifiers, such as Python's from 3.13, demand the key usages and both identifiers. */

int authority_print_new(struct error *err)
{
    static const struct certificate_extension extensions[] = {
        { NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
        { NID_key_usage, "critical,keyCertSign,cRLSign" },
        { NID_subject_key_identifier, "hash" },
        { 0 },
    };
    cleanup_free char *name = xasprintf("sbxfs sandbox %016jx", (uintmax_t)random_id());
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = issue((struct signer){ key }, key, name, AUTHORITY_DAYS, extensions);
    bool is_printed = certificate && PEM_write_PrivateKey(stdout, key, NULL, NULL, 0, NULL, NULL) &&
                      PEM_write_X509(stdout, certificate) && fflush(stdout) == 0;
    X509_free(certificate);
    EVP_PKEY_free(key);
    return is_printed ? 0 : fail("make a certificate authority", err);
}

static struct signer read_signer(const char *pem)
{
    BIO *text = BIO_new_mem_buf(pem, -1);
    struct signer signer = { PEM_read_bio_PrivateKey(text, NULL, NULL, NULL) };
    signer.certificate = signer.key ? PEM_read_bio_X509(text, NULL, NULL, NULL) : NULL;
    BIO_free(text);
    if (!signer.certificate)
        EVP_PKEY_free(steal(&signer.key));
    return signer;
}

int authority_certify(const char *pem, const struct destination *destination, SSL *tls,
                      struct error *err)
{
    /* A sandbox's authority never changes, and one key serves for every host. */
    static struct signer signer;
    static EVP_PKEY *key;
    if (!signer.key && !(signer = read_signer(pem)).key)
        return fail("read the sandbox's certificate authority", err);
    key = key ?: EVP_EC_gen("P-256");
    cleanup_free char *host =
        xasprintf("%s:%s", destination->is_address ? "IP" : "DNS", destination->host);
    const struct certificate_extension extensions[] = {
        { NID_basic_constraints, "critical,CA:FALSE" },
        { NID_key_usage, "critical,digitalSignature" },
        { NID_ext_key_usage, "serverAuth" },
        { NID_subject_key_identifier, "hash" },
        { NID_authority_key_identifier, "keyid:always" },
        { NID_subject_alt_name, host },
        { 0 },
    };
    X509 *certificate = issue(signer, key, "sbxfs gateway", HOST_DAYS, extensions);
    bool is_used = certificate && SSL_use_cert_and_key(tls, certificate, key, NULL, true);
    X509_free(certificate);
    return is_used ? 0 : fail("make a certificate", err);
}
