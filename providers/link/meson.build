daemon_sources += files(
  'bypass.c',
  'call.c',
  'dial.c',
  'heartbeat.c',
  'link.c',
)
