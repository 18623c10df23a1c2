# The targets whose input is traffic.
http1_check = declare_dependency(dependencies: http,
  link_with: static_library('http1_check', '../support/http1_check.c', c_args: strict,
    dependencies: http))
own_namespace = declare_dependency(sources: files('../../tests/unit/net/namespace.c'))

fuzz_targets += {
  'client_hello': [proxy],
  'dns_stub': [proxy],
  'http1_reply': [http1_check],
  'http1_request': [http1_check],
  'http2': [net, own_namespace],
  'rewrite': [broker],
  'scrubber': [broker],
  'socks': [proxy],
  'websocket': [broker],
  'wire': [wire],
}
