# The targets whose input is traffic.
http1_check = declare_dependency(dependencies: http,
  link_with: static_library('http1_check', '../support/http1_check.c', c_args: strict,
    dependencies: http))
own_namespace = declare_dependency(sources: files('../../tests/unit/support/namespace.c'))
hostile_peer = declare_dependency(dependencies: [net, own_namespace],
  link_with: static_library('hostile_peer', '../support/party.c', '../support/remote.c',
    c_args: strict, dependencies: net))
key_echo = declare_dependency(dependencies: broker,
  link_with: static_library('key_echo', '../support/echo.c', c_args: strict, dependencies: broker))
both_processes = declare_dependency(dependencies: [proxy, broker, confine],
  sources: files('../support/canary.c', '../support/origins.c', '../support/processes.c'),
  link_args: ['-Wl,--wrap=control_tell,--wrap=control_tell_about,--wrap=exchange_new',
    '-Wl,--wrap=loop_new,--wrap=upstream_open'])

fuzz_targets += {
  'balancer_header': [proxy],
  'client_hello': [proxy],
  'dns_stub': [proxy],
  'exchange': [both_processes, own_namespace],
  'http1_reply': [http1_check],
  'http1_request': [http1_check],
  'http2': [hostile_peer],
  'rewrite': [broker],
  'scrubbed_body': [key_echo],
  'scrubber': [key_echo],
  'socks': [proxy],
  'websocket': [broker],
  'wire': [ipc, hostile_peer],
}
