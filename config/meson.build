subdir('presets')
config_library = static_library('config', preset_table,
  'address.c', 'decision.c', 'destination.c', 'document.c', 'graphql.c', 'method.c', 'node.c',
  'path.c', 'policy.c', 'position.c', 'preset.c', 'preset_client.c', 'preset_credential.c',
  'preset_mirror.c', 'query.c', 'relays.c', 'rule.c', 'rule_index.c', 'rule_tunnels.c', 'section.c',
  'section_graphql.c', 'section_places.c', 'section_sandbox.c', 'section_secrets.c',
  'section_sources.c', 'section_timeouts.c', 'section_upstream.c', 'suggestion.c', 'token_recipe.c',
  'url.c', 'warnings.c',
  c_args: strict, dependencies: [base, libyaml])
config = declare_dependency(link_with: config_library, dependencies: [base, libyaml])
