daemon_sources += files(
  'create.c',
  'destroy.c',
  'expiry.c',
  'job.c',
  'lifecycle.c',
  'options.c',
  'plans.c',
  'provider.c',
  'records.c',
  'sandbox.c',
  'setup.c',
)
