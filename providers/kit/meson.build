daemon_sources += files(
  'greeting.c',
  'guest_image.c',
  'tar.c',
  'task.c',
  'task_child.c',
  'yaml.c',
)

subdir('shell')
subdir('containers')
