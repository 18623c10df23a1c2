broker_sources += files('authorization.c', 'canonical.c', 'credentials.c', 'signature.c', 'signing.c')
