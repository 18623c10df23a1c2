unit_tests += {
  'http_message': [files('message_test.c'), [http]],
  'http1_parser': [files('http1_parser_test.c', 'transcript.c'), [http]],
  'http1_writer': [files('http1_writer_test.c', 'transcript.c'), [http]],
  'http2_fields': [files('http2_fields_test.c'), [http]],
}
