cli_sources += files('approvals.c', 'audit_file.c', 'audit_log.c', 'briefing.c', 'catalogue.c',
  'child.c', 'floods.c', 'gates.c', 'grants.c', 'helper.c', 'memory_limit.c', 'provision.c',
  'reload.c', 'reload_queue.c', 'resolv_watch.c', 'rotation.c', 'sources.c',
  'supervisor.c', 'ticket_watch.c')
