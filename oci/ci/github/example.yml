name: test
on: push
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - id: test
        uses: ./oci/ci/github
        with:
          run: |
            npm ci && npm test
            echo "version=$(node -p 'require("./package.json").version')" >>"$GITHUB_OUTPUT"
          profiles: |
            ci
            npm
          cache-key: ${{ hashFiles('package-lock.json') }}
          fail-on-denial: true
      - run: echo "Tested $VERSION"
        env:
          VERSION: ${{ fromJSON(steps.test.outputs.json).version }}
