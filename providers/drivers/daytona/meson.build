daemon_sources += files(
  'connect.c',
  'create.c',
  'driver.c',
  'record.c',
  'snapshot.c',
)
drivers += 'daytona'
