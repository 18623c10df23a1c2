subdir('presets')
config_library = static_library('config', preset_table,
  'address.c', 'decision.c', 'destination.c', 'document.c', 'graphql.c', 'inquiry.c', 'learning.c',
  'limit.c', 'method.c', 'node.c', 'path.c', 'path_fold.c', 'path_tree.c', 'policy.c', 'position.c',
  'preset.c', 'preset_client.c', 'preset_credential.c', 'preset_mirror.c', 'proposal.c',
  'foreign_pattern.c', 'proposal_yaml.c', 'query.c',
  'relays.c', 'rule.c', 'rule_index.c', 'rule_tunnels.c', 'section.c', 'section_graphql.c',
  'section_limits.c', 'section_places.c', 'section_sandbox.c', 'section_secrets.c',
  'section_sources.c', 'section_timeouts.c', 'section_upstream.c', 'succession.c', 'suggestion.c',
  'token_recipe.c', 'unbound.c', 'url.c', 'warnings.c', 'wildcard.c',
  c_args: strict, dependencies: [base, libyaml])
config = declare_dependency(link_with: config_library, dependencies: [base, libyaml])

# libkeyhole. A sanitized copy would load only into a program that is built in the same way.
if not sanitized
  libkeyhole = shared_library('keyhole', 'library.c',
    c_args: strict, dependencies: config, version: meson.project_version(), install: true,
    link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'library.map',
    link_depends: 'library.map')
  install_headers('include/keyhole.h')
  # Spelt out, or meson would make the libraries behind it a requirement for compiling.
  import('pkgconfig').generate(name: 'keyhole', description: 'Egress policies and their decisions',
    libraries: ['-L${libdir}', '-lkeyhole'])
  executable('decide', 'example/decide.c', c_args: strict, include_directories: 'include',
    link_with: libkeyhole, build_by_default: false)
endif
