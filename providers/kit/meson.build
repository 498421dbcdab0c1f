daemon_sources += files(
  'form.c',
  'greeting.c',
  'guest_image.c',
  'tar.c',
  'task.c',
  'task_child.c',
  'task_http.c',
  'yaml.c',
)

subdir('rest')
subdir('shell')
subdir('containers')
