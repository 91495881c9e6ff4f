name: test
on: push
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install aasm
        run: make deps all && sudo make install
      - uses: ./oci/ci/github
        with:
          run: npm ci && npm test
          profiles: |
            workspace
            npm
          fail-on-denial: true
