unit_tests += {
  'authority': [files('authority_test.c', '../net/namespace.c'), [ca, confine, threads]],
  'java_store': [files('java_store_test.c'), [ca]],
}
