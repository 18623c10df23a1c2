unit_tests += {'token': [files('token_test.c'), [broker]]}
