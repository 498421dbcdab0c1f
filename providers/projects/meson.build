daemon_sources += files('changes.c', 'diff.c', 'ignore.c', 'manifest.c', 'patch.c', 'worker.c')
