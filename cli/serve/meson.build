cli_sources += files('announcer.c', 'gateway.c', 'listening.c',
  'monitoring.c', 'serve.c', 'systemd.c', 'unix_socket.c')
