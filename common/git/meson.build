# The helper is built without this.
daemon_sources += files('git.c')
