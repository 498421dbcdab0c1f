daemon_sources += files(
  'connect.c',
  'create.c',
  'credentials.c',
  'driver.c',
  'edits.c',
  'helper.c',
  'lifecycle.c',
  'preview.c',
  'record.c',
  'snapshot.c',
  'spec.c',
  'storage.c',
  'verb.c',
)
drivers += 'blaxel'
