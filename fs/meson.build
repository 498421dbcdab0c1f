daemon_sources += files(
  'control.c',
  'daemon.c',
  'handle.c',
  'journals.c',
  'layout.c',
  'listing.c',
  'node.c',
  'parked.c',
  'runfiles.c',
  'transfer.c',
  'tree.c',
  'values.c',
  'verbs.c',
)

if fs.exists('workspace/meson.build') # SCAFFOLD
  subdir('workspace')
endif
if not fs.exists('workspace/meson.build') # SCAFFOLD
  daemon_sources += files('scaffold.c')
endif
