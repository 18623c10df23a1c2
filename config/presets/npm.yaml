# Installs and audits from one npm registry. No publishing.
host:
  hint: "`npm config get registry` prints yours"
deny:
  # With the port, so that SSH to the same host can be allowed too.
  - "{host_with_port}/-/npm/v1/tokens/**"
  - "{host_with_port}/-/npm/v1/oidc/**"
  - "{host_with_port}/-/user/**"
  - "{host_with_port}/-/v1/login/**"
  - "{host_with_port}/-/v1/done/**"
  - "{host_with_port}/auth/*"  # Artifactory answers with an npmrc that holds a login
variables:
  NPM_CONFIG_REGISTRY: "{url}/"
  NPM_CONFIG_UPDATE_NOTIFIER: "false"
credential:
  names: [NPM_TOKEN]
  to:
    - "GET,HEAD {url}/**"
    - "POST {url}/-/npm/v1/security/advisories/bulk"
    - "POST {url}/-/npm/v1/security/audits/quick"
  variables:
    NPM_CONFIG_GLOBALCONFIG: "{files}/npmrc"
  files:
    # npm reads the variable only where an npmrc refers to it.
    npmrc: |
      //{host}/:_authToken=${NPM_TOKEN}
