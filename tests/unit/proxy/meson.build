unit_tests += {
  'client_hello': [files('client_hello_test.c', '../../../proxy/client_hello.c'),
    [base, libssl, libcrypto]],
  'dns_stub': [files('dns_stub_test.c', '../../../proxy/dns_answer.c', '../../../proxy/dns_stub.c'),
    [loop, config]],
  'refused_ports': [files('refused_ports_test.c', '../../../proxy/record_budget.c',
    '../../../proxy/reset.c'), [config]],
}
