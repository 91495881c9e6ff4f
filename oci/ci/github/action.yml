name: aasm
description: Run a command confined by aasm, and keep the receipt.
inputs:
  run:
    description: A bash script, which runs inside the boundary.
    required: true
  policy:
    description: Policy files, one to a line.
    default: ""
  profiles:
    description: Profiles, one to a line.
    default: ci
  allow-hosts:
    description: Hosts that the command may reach, one to a line.
    default: ""
  options:
    description: Other options of "aasm run", one word to a line.
    default: ""
  fail-on-denial:
    description: Fail if a path, a connection or a system call was refused, even if the command succeeded.
    default: "false"
  sign-key:
    description: A private key in PEM, from a secret, to sign the receipt with. The command never sees it.
    default: ""
  artifact-name:
    description: Of the artifact that holds the receipt. It has to be unique in a workflow run.
    default: aasm-receipt
  export-env:
    description: Names that the command may set for later steps through GITHUB_ENV, one to a line.
    default: ""
  export-path:
    description: Directories that the command may add for later steps through GITHUB_PATH, one to a line.
    default: ""
  cache-key:
    description: Keeps the sandbox's cache between jobs, under this key. It is kept between the steps of a job anyway.
    default: ""
  package:
    description: The path of aasm's .deb or .tar.gz, to install in place of a build.
    default: ""
outputs:
  json:
    description: What the command wrote to GITHUB_OUTPUT, as one object for fromJSON.
    value: ${{ toJSON(steps.confined.outputs) }}
  records:
    description: The directory that holds the receipt.
    value: ${{ steps.prepare.outputs.records }}
runs:
  using: composite
  steps:
    - id: prepare
      shell: bash
      env:
        AASM_PACKAGE: ${{ inputs.package }}
      run: |
        "$GITHUB_ACTION_PATH/install" find
        echo "records=$(mktemp -d -p "$RUNNER_TEMP/aasm")/records" >>"$GITHUB_OUTPUT"
        [[ -e $RUNNER_TEMP/aasm/cache ]] || echo "lacks-cache=true" >>"$GITHUB_OUTPUT"
    - id: built
      if: steps.prepare.outputs.build-key
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/aasm/install
        key: ${{ steps.prepare.outputs.build-key }}
    - if: steps.prepare.outputs.build-key
      shell: bash
      run: '"$GITHUB_ACTION_PATH/install" build'
    # Saved now, before any step that a post step would have to trust.
    - if: steps.prepare.outputs.build-key && steps.built.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/aasm/install
        key: ${{ steps.prepare.outputs.build-key }}
    - if: inputs.cache-key && steps.prepare.outputs.lacks-cache
      uses: actions/cache@v5
      with:
        path: ${{ runner.temp }}/aasm/cache
        key: aasm-cache-${{ runner.arch }}-${{ inputs.cache-key }}
    - id: confined
      shell: bash
      env:
        AASM_COMMAND: ${{ inputs.run }}
        AASM_POLICY: ${{ inputs.policy }}
        AASM_PROFILES: ${{ inputs.profiles }}
        AASM_ALLOW_HOSTS: ${{ inputs.allow-hosts }}
        AASM_OPTIONS: ${{ inputs.options }}
        AASM_FAIL_ON_DENIAL: ${{ inputs.fail-on-denial }}
        AASM_SIGN_KEY: ${{ inputs.sign-key }}
        AASM_EXPORT_ENV: ${{ inputs.export-env }}
        AASM_EXPORT_PATH: ${{ inputs.export-path }}
        AASM_OUTPUT: ${{ steps.prepare.outputs.records }}
        AASM_CACHE: ${{ runner.temp }}/aasm/cache
      # The runner cancels a step by signalling only the process that it started.
      run: exec "$RUNNER_TEMP/aasm/install/bin/aasm-ci"
    - if: always() && steps.prepare.outputs.records
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ steps.prepare.outputs.records }}
