common_sources += files('index_paths.c')

# The helper is built without these.
daemon_sources += files('git.c')
daemon_sources += files('config.c', 'guard.c', 'index.c', 'pointers.c', 'roles.c', 'settings.c')
