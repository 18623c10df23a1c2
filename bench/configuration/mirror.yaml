allow: ["@plain_host:@mirror_port"]
upstream:
  ca_file: @authority
  private:
    @plain_host: [@address/32]
