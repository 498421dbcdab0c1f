daemon_sources += files(
  'compare.c',
  'config.c',
  'drivers.c',
  'ensure.c',
  'parts.c',
  'prune.c',
)
