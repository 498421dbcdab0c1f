guest_sources += files(
  'bridge.c',
  'dial.c',
  'loop.c',
  'main.c',
  'relay.c',
  'services.c',
  'session.c',
  'setup.c',
  'supervisor.c',
  'workers.c',
)
subdir('runs')
subdir('files')
subdir('checkpoints')
subdir('transfer')
subdir('gate')

# The same helper, built like everything else, for the sanitizers and the linter to see.
guest_checked = executable(
  'sbxfs-guest-checked',
  common_sources + guest_sources,
  include_directories: root,
  build_by_default: get_option('b_sanitize') != 'none',
)

# The one that is embedded is static, on musl. Kernel and header-only libraries come from the
# system's directories, after musl's own.
musl = find_program('musl-gcc', required: false)
assert(musl.found(), 'musl-gcc is missing: install musl-tools')
machine = host_machine.cpu_family()
musl_flags = c_flags + [
  '-std=gnu11',
  '-O2',
  '-Wall',
  '-Wextra',
  '-ffunction-sections',
  '-fdata-sections',
  '-fno-asynchronous-unwind-tables',
  '-I' + meson.project_source_root(),
  '-idirafter',
  '/usr/include',
  '-idirafter',
  '/usr/include/@0@-linux-gnu'.format(machine),
]
if get_option('werror')
  musl_flags += '-Werror'
endif

guest_objects = []
foreach source : common_sources + guest_sources
  guest_objects += custom_target(
    input: source,
    output: '@0@-@BASENAME@.o'.format(guest_objects.length()),
    depfile: '@0@.d'.format(guest_objects.length()),
    command: [musl, musl_flags, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  )
endforeach
guest = custom_target(
  input: guest_objects,
  output: 'sbxfs-guest',
  command: [musl, '-static', '-s', '-Wl,--gc-sections', '@INPUT@', '-o', '@OUTPUT@'],
)

daemon_sources += custom_target(
  input: ['embed.S', guest],
  output: 'embed.o',
  command: [
    cc.cmd_array(),
    '-DGUEST="@INPUT1@"',
    '-DMACHINE="@0@"'.format(machine),
    '-c',
    '@INPUT0@',
    '-o',
    '@OUTPUT@',
  ],
)
