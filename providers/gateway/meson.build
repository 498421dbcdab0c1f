daemon_sources += files(
  'carry.c',
  'helper.c',
  'journal.c',
  'options.c',
  'part.c',
  'policy.c',
  'process.c',
  'rule.c',
  'secret.c',
)

# The program is apart from sbxfs, which starts often and should not have to load these libraries.
gateway_sources = files(
  'program/authority.c',
  'program/confine.c',
  'program/connection.c',
  'program/dial.c',
  'program/headers.c',
  'program/hello.c',
  'program/http1.c',
  'program/http1_reader.c',
  'program/http2.c',
  'program/main.c',
  'program/refusal.c',
  'program/tls.c',
  'program/tunnel.c',
  'program/visit.c',
)
gateway_deps = [
  dependency('libuv'),
  dependency('libseccomp'),
  dependency('libnghttp2', version: '>= 1.43'),
  dependency('openssl', version: '>= 3.0'),
  cc.find_library('http_parser', has_headers: 'http_parser.h'),
]
