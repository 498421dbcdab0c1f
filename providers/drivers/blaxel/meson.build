daemon_sources += files(
  'connect.c',
  'credentials.c',
  'driver.c',
  'edits.c',
  'helper.c',
  'lifecycle.c',
  'network.c',
  'preview.c',
  'record.c',
  'snapshot.c',
  'spec.c',
  'storage.c',
)
drivers += 'blaxel'
