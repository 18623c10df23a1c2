# Pulls of container images. No pushes. Name the preset once for each registry.
host:
  hint: "it is the start of an image's name, such as docker.io or ghcr.io"
  several: true
allow:
  - "GET {origin}/token/**"
allow_for_host:  # layers are redirected to these, with a signed URL
  docker.io:
    - GET,HEAD production.cloudflare.docker.com/registry-v2/**
    - GET,HEAD production.cloudfront.docker.com/registry-v2/**
  ghcr.io:
    - GET,HEAD pkg-containers.githubusercontent.com
  quay.io:
    - GET,HEAD cdn01.quay.io
    - GET,HEAD cdn02.quay.io
    - GET,HEAD cdn03.quay.io
credential:
  names: ["REGISTRY_LOGIN_{HOST}"]  # USER:PASSWORD
  to:
    - "GET,HEAD {origin}/v2/"
    - "GET,HEAD {origin}/v2{path}/**"
    # Even an anonymous pull needs a token. Registries differ in where they issue it.
    - "GET {origin}/token"
    - "GET {origin}/token/"
    - "GET {origin}/v2/auth"
    - "GET {origin}/v2/token"
    - "GET {origin}/oauth2/token"
    - "GET {origin}/service/token"
    - "GET {origin}/artifactory/api/docker/*/v2/token"
  anonymous:  # for a client that does not read REGISTRY_AUTH_FILE
    registry:
      like: registry
      from:
        - "GET {origin}/token"
        - "GET {origin}/v2/auth"
        - "GET {origin}/v2/token"
        - "GET {origin}/oauth2/token"
        - "GET {origin}/service/token"
        - "GET {origin}/artifactory/api/docker/*/v2/token"
      to: ["GET,HEAD {origin}/v2/", "GET,HEAD {origin}/v2{path}/**"]
      exclusive: false  # the login decides that
  for_host:
    docker.io:
      to:
        - "GET,HEAD registry-1.docker.io/v2/"
        - "GET,HEAD registry-1.docker.io/v2{path}/**"
        - "GET,HEAD index.docker.io/v2/"
        - "GET,HEAD index.docker.io/v2{path}/**"
        - GET auth.docker.io/token
      anonymous:
        registry:
          like: registry
          from: GET auth.docker.io/token
          to:
            - "GET,HEAD registry-1.docker.io/v2/"
            - "GET,HEAD registry-1.docker.io/v2{path}/**"
            - "GET,HEAD index.docker.io/v2/"
            - "GET,HEAD index.docker.io/v2{path}/**"
          exclusive: false
    quay.io:
      capture:
        quay:  # Go's client keeps its token when it is redirected to a subdomain
          like: registry
          from: GET quay.io/v2/auth
          to: ["GET,HEAD cdn01.quay.io", "GET,HEAD cdn02.quay.io", "GET,HEAD cdn03.quay.io"]
          exclusive: false
      anonymous:
        quay-pulls:
          like: registry
          from: GET quay.io/v2/auth
          to:
            - "GET,HEAD quay.io/v2/"
            - "GET,HEAD quay.io/v2{path}/**"
            - GET,HEAD cdn01.quay.io
            - GET,HEAD cdn02.quay.io
            - GET,HEAD cdn03.quay.io
          exclusive: false
  variables:
    REGISTRY_AUTH_FILE: "{files}/containers-auth.json"
  files:
    containers-auth.json: |
      {"auths": {{auths}}}
