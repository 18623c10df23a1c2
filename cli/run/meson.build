cli_sources += files('flags.c', 'job.c', 'learn.c', 'prepare.c', 'reread.c', 'run.c', 'summary.c')
