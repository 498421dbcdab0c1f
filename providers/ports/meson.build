daemon_sources += files(
  'forward.c',
)
