executable('bench-scrub', 'scrub.c', dependencies: broker, c_args: strict,
  build_by_default: get_option('tests'))
executable('bench-decide', 'decide.c', dependencies: config, c_args: strict,
  build_by_default: get_option('tests'))
