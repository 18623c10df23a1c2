unit_tests += {
  'scrub_scanner': [files('scanner_test.c'), [broker]],
  'scrub_sieve': [files('sieve_test.c'), [broker]],
  'scrub_reply': [files('reply_test.c'), [broker, dependency('libbrotlienc')]],
  'scrub_messages': [files('messages_test.c'), [broker]],
}
