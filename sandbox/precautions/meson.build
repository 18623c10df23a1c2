sandbox_sources += files('git_config.c', 'keys.c', 'precautions.c', 'snapshot.c', 'tree.c')
