cli_sources += files('checks.c', 'decoys.c', 'probe.c', 'stage.c', 'subject.c', 'verify.c')
