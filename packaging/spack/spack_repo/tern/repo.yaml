repo:
  namespace: tern
  api: v2.0
