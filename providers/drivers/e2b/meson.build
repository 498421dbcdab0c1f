daemon_sources += files(
  'connect.c',
  'driver.c',
  'lifecycle.c',
  'process.c',
  'record.c',
  'snapshot.c',
)
drivers += 'e2b'
