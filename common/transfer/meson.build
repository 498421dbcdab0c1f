common_sources += files(
  'contents.c',
  'delete.c',
  'draft.c',
  'folder.c',
  'item.c',
  'map.c',
  'receive.c',
  'rules.c',
  'send.c',
  'spare.c',
  'survey.c',
  'wire.c',
)
