guest_sources += files('changes.c', 'compare.c', 'outline.c', 'read_files.c', 'receive.c', 'tracked.c', 'trees.c')
