unit_tests += {'rewrite': [files('rewrite_test.c'), [broker]]}
unit_tests += {'foreign': [files('foreign_test.c'), [broker]]}
unit_tests += {'json_text': [files('json_test.c'), [broker]]}
