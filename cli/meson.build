run_sources = files('run.c', 'run_job.c', 'run_summary.c')

cli_library = static_library('cli',
  'arguments.c', 'audit_log.c', 'ca.c', 'check.c', 'child.c', 'env.c', 'explain.c',
  'installation.c', 'main.c', 'policy_options.c', 'serve.c', 'state.c', 'supervisor.c', run_sources,
  c_args: strict, dependencies: [broker, proxy, sandbox])
cli = declare_dependency(link_whole: cli_library, dependencies: [broker, proxy, sandbox])

keyhole = executable('keyhole', sanitized ? ['sanitizer.c'] : [],
  c_args: strict, dependencies: [cli, confine], install: true)
