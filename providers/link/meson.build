daemon_sources += files(
  'call.c',
  'dial.c',
  'heartbeat.c',
  'link.c',
)
