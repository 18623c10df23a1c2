unit_tests += {'wire': [files('wire_test.c'), [wire]]}
