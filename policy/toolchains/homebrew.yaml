marker: Cellar
parts: [Cellar, opt, sbin, "etc/ca-certificates", "etc/openssl@3/cert.pem", etc/fonts]
