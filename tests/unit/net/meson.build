unit_tests += {
  'confine': [files('confine_test.c', 'namespace.c'), [confine, threads]],
  'dialer': [files('dialer_test.c', 'name_server.c', 'namespace.c'), [net, confine]],
  'hosts': [files('hosts_test.c'), [net]],
  'loop': [files('loop_test.c'), [net]],
  'roots': [files('roots_test.c'), [net]],
  'stream': [files('stream_test.c'), [net]],
  'sessions': [files('sessions_test.c'), [net]],
}
