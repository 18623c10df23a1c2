unit_tests += {
  'sandbox_filter': [files('filter_test.c'), [sandbox]],
  'sandbox_messages': [files('messages_test.c'), [sandbox]],
}
