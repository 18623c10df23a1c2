cli_sources += files('announcer.c', 'fairness.c', 'gateway.c', 'interfaces.c', 'listening.c',
  'monitoring.c', 'port_identity.c', 'serve.c', 'systemd.c', 'tickets.c', 'unix_socket.c')
