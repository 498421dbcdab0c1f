daemon_sources += files(
  'checkpoint.c',
)
