# The captures that every policy with a secret has. They apply only on hosts with a secret.
oauth:  # RFC 6749 section 5.1, and OpenID Connect
  from:
    - POST */**/token
    - POST */**/access_token
  mark: grant_type
  values:
    - json:/access_token
    - json:/id_token
    - json:/*/access_token  # some vendors wrap the reply
    - form:access_token
    - form:id_token
  refresh: [json:/refresh_token, json:/*/refresh_token, form:refresh_token]
  expires: [json:/expires_in, json:/*/expires_in, form:expires_in]
  in:
    - header:Authorization
    - header:X-Api-Key
    - header:Api-Key
    - header:X-Goog-Api-Key
    - header:Private-Token
    - query:access_token  # RFC 6750 section 2.3
  # Any other value in these would log in to somebody else's account.
  back_in:
    - form:refresh_token
    - form:subject_token
    - form:actor_token
    - form:client_secret
    - form:client_assertion
    - form:assertion
    - form:password
    - json:/refresh_token
    - json:/subject_token
    - json:/actor_token
    - json:/client_secret
    - json:/client_assertion
    - json:/assertion
    - json:/password
oauth-by-get:  # GitHub and others take a code in the query, with no grant_type
  like: oauth
  from: [GET */oauth/access_token, GET */login/oauth/access_token]
github-installation:
  from: POST */**/installations/*/access_tokens
  values: json:/token
  expires: json:/expires_at
registry:  # the token endpoints of container registries
  like: oauth
  from:
    - GET */token
    - GET */v2/token
    - GET */v2/auth
    - GET */jwt/auth
    - GET */oauth2/token
    - GET */service/token
    - GET */artifactory/api/docker/*/v2/token
  values: [json:/token, json:/access_token]
git-lfs:
  from: POST */**/info/lfs/objects/batch
  values: [json:/objects/*/actions/*/header, json:/objects/*/_links/*/header]
  href: [json:/objects/*/actions/*/href, json:/objects/*/_links/*/href]
  expires: [json:/objects/*/actions/*/expires_in, json:/objects/*/actions/*/expires_at]
  in:
    - header:Authorization
    - header:Private-Token
    - header:X-Api-Key
    - header:X-Auth-Token
    - header:X-Amz-Security-Token
    - header:X-Xet-Access-Token
xet-header:  # the Hub may add this to any reply
  from: huggingface.co
  values: header:X-Xet-Access-Token
  expires: header:X-Xet-Token-Expiration
  keep_range: true  # it selects a part of the file that the reply describes
xet:
  like: xet-header
  from:
    - GET */api/models/**/xet-*-token/**
    - GET */api/datasets/**/xet-*-token/**
    - GET */api/spaces/**/xet-*-token/**
  values: [json:/accessToken, header:X-Xet-Access-Token]
  expires: [json:/exp, header:X-Xet-Token-Expiration]
sts-web-identity:  # this call and the next need no signature
  mark: WebIdentityToken
  aws: true
  values:
    - xml:/*/*/Credentials/AccessKeyId
    - xml:/*/*/Credentials/SecretAccessKey
    - xml:/*/*/Credentials/SessionToken
    - json:/*/*/Credentials/AccessKeyId
    - json:/*/*/Credentials/SecretAccessKey
    - json:/*/*/Credentials/SessionToken
    - json:/Credentials/AccessKeyId
    - json:/Credentials/SecretAccessKey
    - json:/Credentials/SessionToken
  expires:
    - xml:/*/*/Credentials/Expiration
    - json:/*/*/Credentials/Expiration
    - json:/Credentials/Expiration
sts-saml: {like: sts-web-identity, mark: SAMLAssertion}
sts:
  like: sts-web-identity
  service: sts
  back_in: [form:WebIdentityToken, form:SAMLAssertion, json:/WebIdentityToken, json:/SAMLAssertion]
sts-token:  # GetWebIdentityToken
  service: sts
  values: [xml:/*/*/WebIdentityToken, json:/*/*/WebIdentityToken, json:/WebIdentityToken]
  expires: [xml:/*/*/Expiration, json:/*/*/Expiration, json:/Expiration]
iam:
  service: iam
  aws: true
  values:
    - xml:/*/*/AccessKey/AccessKeyId
    - xml:/*/*/AccessKey/SecretAccessKey
    - json:/*/*/AccessKey/AccessKeyId
    - json:/*/*/AccessKey/SecretAccessKey
s3-express:
  service: s3express
  from: [GET */, "GET */**?session="]  # S3 may ignore the value, so all of the root is read
  aws: true
  values:
    - xml:/*/Credentials/AccessKeyId
    - xml:/*/Credentials/SecretAccessKey
    - xml:/*/Credentials/SessionToken
  expires: xml:/*/Credentials/Expiration
aws-sso:
  from: GET */federation/credentials
  aws: true
  values:
    - json:/roleCredentials/accessKeyId
    - json:/roleCredentials/secretAccessKey
    - json:/roleCredentials/sessionToken
  expires: json:/roleCredentials/expiration
ecr:
  service: ecr
  login: true
  values: [json:/authorizationData/*/authorizationToken, json:/authorizationData/authorizationToken]
  expires: [json:/authorizationData/*/expiresAt, json:/authorizationData/expiresAt]
ecr-public: {like: ecr, service: ecr-public}
codeartifact:
  service: codeartifact
  from: POST */v1/authorization-token
  values: json:/authorizationToken
  expires: json:/expiration
