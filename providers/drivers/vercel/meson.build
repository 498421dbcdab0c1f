daemon_sources += files(
  'connect.c',
  'create.c',
  'driver.c',
  'session.c',
)
drivers += 'vercel'
