cli_sources = files('arguments.c', 'ca.c', 'check.c', 'env.c', 'explain.c', 'installation.c',
  'help.c', 'main.c', 'policy_folder.c', 'policy_options.c', 'process.c', 'reception.c', 'state.c')
subdir('approve')
subdir('changes')
subdir('control')
subdir('init')
subdir('log')
subdir('monitor')
subdir('run')
subdir('secret')
subdir('serve')
subdir('supervisor')
subdir('ticket')
subdir('verify')

cli_library = static_library('cli', cli_sources,
  c_args: strict, dependencies: [broker, proxy, sandbox])
cli = declare_dependency(link_whole: cli_library, dependencies: [broker, proxy, sandbox])

keyhole = executable('keyhole', sanitized ? ['sanitizer.c'] : [],
  c_args: strict, dependencies: [cli, confine], install: true)
