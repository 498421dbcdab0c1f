guest_sources += files(
  'describe.c',
  'handles.c',
  'listing.c',
  'locks.c',
  'metadata.c',
  'names.c',
  'target.c',
  'watcher.c',
  'worker.c',
)
