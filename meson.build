project(
  'sbxfs',
  'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

fs = import('fs')
cc = meson.get_compiler('c')

# Callbacks share signatures, so unused parameters are normal; so are tables with short rows.
c_flags = [
  '-D_GNU_SOURCE',
  '-Wshadow',
  '-Wformat=2',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wvla',
  '-Wno-unused-parameter',
  '-Wno-missing-field-initializers',
]
daemon_flags = ['-DFUSE_USE_VERSION=35', '-DSBXFS_VERSION="@0@"'.format(meson.project_version())]
add_project_arguments(c_flags, daemon_flags, language: 'c')

if get_option('b_sanitize') != 'none'
  add_project_arguments('-fno-sanitize-recover=all', language: 'c')
endif

root = include_directories('.')
foreach header, package : {'uthash.h': 'uthash-dev', 'xxhash.h': 'libxxhash-dev'}
  assert(cc.has_header(header), '@0@ is missing: install @1@'.format(header, package))
endforeach

assert(
  cc.has_header_symbol('unistd.h', '_Fork', args: '-D_GNU_SOURCE'),
  'The C library is too old: sbxfs needs glibc 2.34 or later',
)

# Each folder adds its files and libraries to these.
common_sources = []
guest_sources = []
daemon_sources = []
daemon_deps = [
  dependency('fuse3', version: '>= 3.10'),
  dependency('libuv', version: '>= 1.43'),
  dependency('jansson', version: '>= 2.13'),
  dependency('threads'),
]

subdir('common')
subdir('journal')
subdir('providers')
subdir('fs')

daemon_library = static_library(
  'sbxfs',
  common_sources + daemon_sources,
  include_directories: root,
  dependencies: daemon_deps,
)
daemon = declare_dependency(
  link_with: daemon_library,
  include_directories: root,
  dependencies: daemon_deps,
)

subdir('tools')
subdir('tests')
subdir('tests/fuzz')
