cli_sources += files(
  'bindings.c', 'flags.c', 'job.c', 'learn.c', 'patterns.c', 'prepare.c', 'reread.c', 'run.c', 'summary.c')
