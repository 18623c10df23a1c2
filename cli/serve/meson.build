cli_sources += files('announcer.c', 'fairness.c', 'gateway.c', 'interfaces.c', 'listening.c',
  'monitoring.c', 'serve.c', 'systemd.c', 'unix_socket.c')
