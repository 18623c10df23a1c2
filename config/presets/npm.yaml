# Installs and audits from one npm registry. No publishing.
host:
  hint: "`npm config get registry` prints yours"
deny:
  - "{host}/-/npm/v1/tokens/**"
  - "{host}/-/npm/v1/oidc/**"
  - "{host}/-/user/**"
  - "{host}/-/v1/login/**"
  - "{host}/-/v1/done/**"
  - "{host}/auth/*"  # Artifactory answers with an npmrc that holds a login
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
