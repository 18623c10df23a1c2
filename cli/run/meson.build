cli_sources += files('job.c', 'run.c', 'summary.c')
