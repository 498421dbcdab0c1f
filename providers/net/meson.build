daemon_sources += files(
  'attempt.c',
  'call.c',
  'endpoint.c',
  'libcurl.c',
  'oauth.c',
  'post_stream.c',
  'pump.c',
  'reply.c',
  'request.c',
  'tunnel.c',
  'upgrade.c',
  'url.c',
  'websocket.c',
  'websocket_stream.c',
)
daemon_deps += [
  dependency('libcurl', version: '>= 7.77').partial_dependency(compile_args: true),
  cc.find_library('dl', required: false),
  dependency('yaml-0.1'),
  cc.find_library('wslay', has_headers: 'wslay/wslay.h'),
]
