# AWS's own test suite is checked too, where a copy lies beside the tree.
aws_suite = declare_dependency(
  compile_args: '-DAWS_SUITE="@0@/../shared/data/sigv4.json"'.format(meson.project_source_root()))

unit_tests += {
  'aws_credentials': [files('credentials_test.c'), [broker]],
  'aws_signature': [files('signature_test.c'), [broker, aws_suite]],
}
unit_tests += {'aws_chunks': [files('chunks_test.c'), [broker]]}
