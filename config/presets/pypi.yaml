# Installs from PyPI, for pip, uv and poetry. No uploads.
allow:
  - GET,HEAD pypi.org/simple/**
  - GET,HEAD pypi.org/pypi/**/json
  - GET,HEAD files.pythonhosted.org/packages/**
deny:
  - pypi.org/_/oidc/**
variables:
  PIP_DISABLE_PIP_VERSION_CHECK: "1"
