cli_sources += files('job.c', 'learn.c', 'reread.c', 'run.c', 'summary.c')
