guest_sources += files(
  'changes.c',
  'compare.c',
  'record.c',
  'restore.c',
  'save.c',
  'store.c',
  'sweep.c',
  'xattrs.c',
)
