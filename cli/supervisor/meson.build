cli_sources += files('audit_log.c', 'catalogue.c', 'child.c', 'helper.c', 'provision.c', 'reload.c',
  'sources.c', 'supervisor.c')
