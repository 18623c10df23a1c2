unit_tests += {
  'authority': [files('authority_test.c', '../net/namespace.c'), [ca, confine, threads]],
}
