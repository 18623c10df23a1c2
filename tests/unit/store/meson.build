unit_tests += {
  'dotenv': [files('dotenv_test.c', '../../../cli/secret/dotenv.c'), [broker]],
  'store_format': [files('format_test.c'), [broker]],
}
