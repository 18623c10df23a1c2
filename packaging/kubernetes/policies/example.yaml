version: 1
allow:
  - GET,HEAD docs.example.com
secrets:
  EXAMPLE_KEY:
    to: [api.example.com/v1/**]
    file: /etc/keyhole/keys/example # the entry `example` of the Secret keyhole-keys
