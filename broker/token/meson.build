broker_sources += files(
  'courier.c', 'grant.c', 'helper.c', 'json.c', 'jwt.c', 'keeping.c', 'post.c', 'reply.c')
