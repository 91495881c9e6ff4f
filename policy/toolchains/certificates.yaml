# The variables that name a company's certificate authority.
settings:
  - format: environment
    certificates: [SSL_CERT_FILE, SSL_CERT_DIR, CURL_CA_BUNDLE, REQUESTS_CA_BUNDLE, NODE_EXTRA_CA_CERTS, DENO_CERT,
                   GIT_SSL_CAINFO, GIT_SSL_CAPATH, AWS_CA_BUNDLE, NIX_SSL_CERT_FILE, CONDA_SSL_VERIFY,
                   GRPC_DEFAULT_SSL_ROOTS_FILE_PATH]
