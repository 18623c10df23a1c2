telemetry_rows = []
foreach line : import('fs').read('telemetry.txt').split('\n')
  if line != '' and not line.startswith('#')
    telemetry_rows += '    "' + line + '",'
  endif
endforeach
telemetry_table = configure_file(input: 'telemetry_table.c.in', output: 'telemetry_table.c',
  configuration: {'ROWS': '\n'.join(telemetry_rows)})

policy_dependencies = [base, url]
policy_library = static_library('policy', telemetry_table,
  'capture.c',
  'decision.c',
  'decision_destination.c',
  'dns_answer.c',
  'git_commands.c',
  'git_report.c',
  'git_request.c',
  'github.c',
  'graphql.c',
  'graphql_policy.c',
  'host_port.c',
  'inquiry.c',
  'learning.c',
  'limit.c',
  'login.c',
  'method.c',
  'model_api.c',
  'operation.c',
  'path.c',
  'path_tree.c',
  'policy.c',
  'policy_diff.c',
  'postgres_message.c',
  'query.c',
  'reach.c',
  'resource.c',
  'rule_index.c',
  'rule_tunnels.c',
  'server_tool.c',
  'session_target.c',
  'ssh_rules.c',
  'suggestion.c',
  'telemetry.c',
  'token_usage.c',
  'unbound.c',
  'upstream_proxy.c',
  'usage_reader.c',
  'wildcard.c',
  'ticket/key.c',
  'ticket/revocations.c',
  'ticket/ticket.c',
  'ticket/verifier.c',
  c_args: strict, dependencies: policy_dependencies)
policy = declare_dependency(link_with: policy_library, dependencies: policy_dependencies)
