common_sources += files(
  'contents.c',
  'draft.c',
  'folder.c',
  'item.c',
  'map.c',
  'receive.c',
  'send.c',
  'spare.c',
  'wire.c',
)
