config_library = static_library('config',
  'address.c', 'decision.c', 'destination.c', 'document.c', 'method.c', 'node.c', 'path.c',
  'policy.c', 'position.c', 'query.c', 'relays.c', 'rule.c', 'rule_index.c', 'section.c', 'section_places.c',
  'section_secrets.c', 'section_sources.c', 'token_recipe.c',
  'section_sandbox.c', 'section_timeouts.c',
  'section_upstream.c', 'suggestion.c', 'url.c', 'warnings.c',
  c_args: strict, dependencies: [base, libyaml])
config = declare_dependency(link_with: config_library, dependencies: [base, libyaml])
