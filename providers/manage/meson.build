daemon_sources += files(
  'config.c',
  'drivers.c',
  'ensure.c',
  'parts.c',
  'prune.c',
)
