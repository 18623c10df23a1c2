unit_tests += {
  'sandbox_bindings': [
    files('bindings_test.c', '../../../cli/run/bindings.c', '../../../cli/state.c'),
    [broker, sandbox, confine]],
  'sandbox_filter': [files('filter_test.c'), [sandbox]],
  'sandbox_mask': [files('mask_test.c'), [sandbox]],
  'sandbox_messages': [files('messages_test.c'), [sandbox]],
}
