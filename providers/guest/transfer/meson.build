guest_sources += files('transfer.c')
