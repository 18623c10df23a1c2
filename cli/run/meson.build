cli_sources += files('job.c', 'reread.c', 'run.c', 'summary.c')
