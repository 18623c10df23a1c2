cli_sources += files('actions.c', 'instances.c', 'protocol.c', 'reload.c', 'request.c',
  'server.c', 'socket.c')
