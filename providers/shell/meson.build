daemon_sources += files('child.c', 'child-stream.c', 'process.c')
