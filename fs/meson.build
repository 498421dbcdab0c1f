daemon_sources += files(
  'caller.c',
  'applied.c',
  'checkpoints.c',
  'control.c',
  'crawlers.c',
  'daemon.c',
  'diffs.c',
  'handle.c',
  'journals.c',
  'layout.c',
  'listing.c',
  'node.c',
  'parked.c',
  'polling.c',
  'runfiles.c',
  'sweep.c',
  'transfer.c',
  'times.c',
  'tree.c',
  'values.c',
  'walks.c',
)

subdir('verbs')
subdir('workspace')
