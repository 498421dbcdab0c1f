drivers += 'local'
daemon_deps += dependency('libseccomp')
daemon_sources += files(
  'box.c',
  'cgroup.c',
  'controllers.c',
  'driver.c',
  'filter.c',
  'freeze.c',
  'hierarchy.c',
  'image.c',
  'jail.c',
  'limits.c',
  'network.c',
  'process.c',
  'public_only.c',
  'report.c',
  'set.c',
  'snapshot.c',
  'verbs.c',
  'view.c',
  'volume.c',
  'worker.c',
)
