daemon_sources += files(
  'config.c',
  'drivers.c',
  'ensure.c',
  'prune.c',
)
