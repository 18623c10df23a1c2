unit_tests += {
  'audit_record': [files('audit_record_test.c'), [audit]],
  'audit_ration': [files('audit_ration_test.c'), [audit]],
  'budget': [files('budget_test.c', '../../../cli/supervisor/memory_limit.c'), [base]],
  'buffer': [files('buffer_test.c'), [base, declare_dependency(link_args: '-Wl,--wrap=free')]],
  'encoding': [files('encoding_test.c'), [base]],
  'file': [files('file_test.c'), [base]],
  'locked': [files('locked_test.c'), [base]],
  'slice': [files('slice_test.c'), [base]],
  'table': [files('table_test.c'), [base]],
}
