drivers += 'openshell'
daemon_sources += files(
  'connect.c',
  'create.c',
  'errand.c',
  'failure.c',
  'openshell.c',
  'report.c',
)
