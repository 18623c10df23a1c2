http1_check = declare_dependency(dependencies: http,
  link_with: static_library('http1_check', 'support/http1_check.c', c_args: strict,
    dependencies: http))
own_namespace = declare_dependency(sources: files('../tests/unit/support/namespace.c'))
hostile_peer = declare_dependency(dependencies: [net, own_namespace],
  link_with: static_library('hostile_peer', 'support/party.c', 'support/remote.c',
    c_args: strict, dependencies: net))
key_echo = declare_dependency(dependencies: broker,
  link_with: static_library('key_echo', 'support/echo.c', c_args: strict, dependencies: broker))
both_processes = declare_dependency(dependencies: [proxy, broker, config, confine],
  sources: files('support/canary.c', 'support/origins.c', 'support/processes.c'),
  link_args: ['-Wl,--wrap=control_tell,--wrap=control_tell_about,--wrap=exchange_new',
    '-Wl,--wrap=loop_new,--wrap=upstream_open'])

# {FOLDER/NAME: dependencies} for targets/FOLDER/NAME.c, whose seeds are in corpus/NAME. The folders
# are those of the source.
fuzz_targets = {
  'broker/capture/marks': [broker, config],
  'broker/capture/minting_reply': [broker, config],
  'broker/capture/xml': [broker],
  'broker/request/rewrite': [broker, config],
  'broker/scrub/scrubbed_body': [key_echo],
  'broker/scrub/scrubber': [key_echo],
  'broker/scrub/websocket': [broker],
  'cli/dotenv': [cli],
  'cli/proposal': [cli],
  'config/addition': [config],
  'cli/setting_text': [cli],
  'config/policy': [cli],
  'credentials/login': [credentials],
  'credentials/store': [credentials],
  'filter/exchange': [both_processes, own_namespace],
  'filter/mcp_list': [filter, config, jansson],
  'filter/mcp_message': [filter, config, jansson],
  'filter/model_request': [filter, config],
  'filter/github': [filter, jansson],
  'ipc/connect': [ipc],
  'ipc/question': [ipc],
  'ipc/session_opening': [ipc],
  'ipc/wire': [ipc, hostile_peer],
  'lib/http/http1_reply': [http1_check],
  'lib/http/http1_request': [http1_check],
  'lib/http/client_frames': [http],
  'lib/http/json_stream': [http],
  'lib/http/json_text': [http, jansson],
  'lib/net/http2': [hostile_peer],
  'lib/url/url': [config],
  'libkeyhole/inquiry': [config, declare_dependency(sources: files('../libkeyhole/library.c'))],
  'policy/decision': [config],
  'policy/git_commands': [policy],
  'policy/git_report': [policy],
  'policy/git_request': [policy],
  'policy/graphql': [config],
  'policy/path': [config],
  'policy/postgres_startup': [policy],
  'policy/session_target': [policy],
  'postgres/postgres_challenge': [postgres],
  'postgres/postgres_login': [postgres],
  'policy/resource': [config],
  'policy/rule': [config],
  'policy/ssh_command': [config],
  'policy/ticket': [policy],
  'policy/usage_reader': [policy, http],
  'proxy/balancer_header': [proxy],
  'proxy/client_hello': [proxy],
  'proxy/dns_stub': [config, proxy],
  'proxy/socks': [proxy],
  'sandbox/link': [sandbox],
  'sandbox/mask': [sandbox],
  'signer/signer_request': [signer],
  'ssh/known_hosts': [ssh],
  'supervisor/monitor_request': [supervisor],
  'worker/counter': [worker],
}

if get_option('fuzzer')
  steady_random = static_library('steady_random', 'steady_random.c', c_args: strict,
    dependencies: libsodium)
  driver = declare_dependency(link_args: '-fsanitize=fuzzer', link_whole: steady_random,
    dependencies: [base, libsodium])
else
  replay_library = static_library('replay', 'replay.c', c_args: strict, dependencies: base)
  driver = declare_dependency(link_whole: replay_library, dependencies: base)
endif

foreach path, dependencies : fuzz_targets
  name = path.split('/')[-1]
  program = executable('fuzz_' + name, 'targets' / path + '.c',
    dependencies: [driver, dependencies], c_args: strict)
  if not get_option('fuzzer')
    test('fuzz_' + name, program, args: meson.current_source_dir() / 'corpus' / name,
      protocol: 'tap', suite: 'fuzz')
  endif
endforeach
