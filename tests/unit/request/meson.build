unit_tests += {'rewrite': [files('rewrite_test.c'), [broker]]}
