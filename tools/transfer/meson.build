tool_sources += files('progress.c', 'transfer.c')
