sandbox_sources = files(
  'bubblewrap.c', 'channel.c', 'environment.c', 'exposure.c', 'filter.c', 'gateway.c', 'launch.c',
  'namespaces.c', 'path.c', 'routes.c', 'sandbox.c', 'shim.c', 'trust.c', 'view.c', 'view_system.c', 'words.c')
sandbox_sources += files('devices.c', 'drift.c', 'group.c', 'libraries.c', 'literals.c', 'resets.c')
sandbox_sources += files(
  'confined.c', 'hint.c', 'renames.c', 'survey.c', 'toolchains.c', 'view_etc.c', 'view_programs.c', 'walk.c')
sandbox_sources += files('client_files.c', 'client_setup.c', 'view_clients.c', 'view_trust.c')
subdir('interface')
subdir('keys')
subdir('git')
subdir('workspace')

sandbox_library = static_library('sandbox', sandbox_sources,
  c_args: strict, dependencies: [base, ca, config, libseccomp, threads])
sandbox = declare_dependency(link_with: sandbox_library, dependencies: [base, ca, config, libseccomp, threads])
