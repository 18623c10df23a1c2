# Downloads from crates.io through the sparse index, cargo's default since 1.70. No publishing.
allow:
  - GET,HEAD index.crates.io
  - GET,HEAD static.crates.io/crates/**
deny:
  - crates.io/api/v1/me/tokens/**
  - crates.io/api/v1/trusted_publishing/tokens/**
variables:
  CARGO_REGISTRIES_CRATES_IO_PROTOCOL: sparse
