daemon_sources += files(
  'connect.c',
  'container.c',
  'copy.c',
  'create.c',
  'driver.c',
  'engine.c',
  'frames.c',
  'image.c',
  'lifecycle.c',
  'locate.c',
  'login.c',
  'main_process.c',
  'spec.c',
  'upload.c',
)
drivers += ['docker', 'podman']
