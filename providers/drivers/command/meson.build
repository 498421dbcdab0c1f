drivers += 'command'
daemon_sources += files('command.c', 'via.c')

text = fs.read('verbs.sh').replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
configure_file(output: 'verbs-sh.h', configuration: {'VERBS_SH': '"@0@"'.format(text)})
