daemon_sources += files()

if fs.exists('workspace/meson.build') # SCAFFOLD
  subdir('workspace')
endif
