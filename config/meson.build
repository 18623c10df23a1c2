subdir('presets')
config_dependencies = [policy, libyaml]
config_library = static_library('config', preset_table,
  'document.c',
  'node.c',
  'policy.c',
  'preset.c',
  'preset_client.c',
  'preset_credential.c',
  'preset_mirror.c',
  'section.c',
  'section_graphql.c',
  'section_limits.c',
  'section_places.c',
  'section_sandbox.c',
  'section_secrets.c',
  'section_sources.c',
  'section_timeouts.c',
  'section_tokens.c',
  'section_upstream.c',
  'state.c',
  c_args: strict, dependencies: config_dependencies)
config = declare_dependency(link_with: config_library, dependencies: config_dependencies)
