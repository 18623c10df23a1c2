allow: [@plain_host]
secrets:
  API_KEY:
    to: [@secret_host]
    file: key
    placeholder: @placeholder
upstream:
  ca_file: @authority
  private:
    @secret_host: [@address/32]
    @plain_host: [@address/32]
