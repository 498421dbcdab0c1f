common_sources += files('attr.c')
