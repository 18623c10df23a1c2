# Downloads of models and data sets from the Hugging Face Hub. No uploads and no inference.
allow:
  # Large files are redirected here, with a signed URL in place of the token.
  - GET,HEAD cdn-lfs.hf.co
  - GET,HEAD cdn-lfs-us-1.hf.co
  - GET,HEAD cdn-lfs-eu-1.hf.co
  - GET,HEAD cas-bridge.xethub.hf.co
  - GET,HEAD us.aws.cdn.hf.co
  - GET,HEAD us.gcp.cdn.hf.co
  # Xet: one host says which pieces make up a file, and another serves them by signed URL.
  - GET cas-server.xethub.hf.co
  - GET cas-server.xethub-eu.hf.co
  - GET,HEAD transfer.xethub.hf.co
  - GET,HEAD transfer.xethub-eu.hf.co
deny:
  # Each of these answers a GET with a token that can write.
  - huggingface.co/api/**/xet-write-token/**
  - huggingface.co/api/**/jwt
  - huggingface.co/oauth/**
variables:
  HF_HUB_DISABLE_TELEMETRY: "1"
credential:
  names: [HF_TOKEN]
  to:
    - GET,HEAD huggingface.co/*/resolve/**
    - GET,HEAD huggingface.co/*/*/resolve/**
    - GET,HEAD huggingface.co/datasets/*/*/resolve/**
    - GET,HEAD huggingface.co/api/resolve-cache/**
    - GET,HEAD huggingface.co/api/models/**
    - GET,HEAD huggingface.co/api/datasets/**
    - GET huggingface.co/api/whoami-v2
    # A revision may have slashes, as refs%2Fpr%2F1 does.
    - POST huggingface.co/api/models/*/*/paths-info/*/**
    - POST huggingface.co/api/datasets/*/*/paths-info/*/**
  capture:
    hub-header:
      like: xet-header
      from: huggingface.co
      to: [GET cas-server.xethub.hf.co, GET cas-server.xethub-eu.hf.co]
    xet:
      like: xet
      from:
        - GET huggingface.co/api/models/**/xet-read-token/**
        - GET huggingface.co/api/datasets/**/xet-read-token/**
      to: [GET cas-server.xethub.hf.co, GET cas-server.xethub-eu.hf.co]
