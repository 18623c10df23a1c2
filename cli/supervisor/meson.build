cli_sources += files('approvals.c', 'audit_file.c', 'audit_log.c', 'briefing.c', 'catalogue.c',
  'child.c', 'gates.c', 'grants.c', 'helper.c', 'provision.c', 'reload.c', 'reload_queue.c',
  'rotation.c', 'sources.c', 'supervisor.c')
cli_sources += files('resolv_watch.c')
