daemon_sources += files('own.c', 'run.c', 'sandbox.c', 'top.c', 'words.c')
