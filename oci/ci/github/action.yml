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
    default: workspace
  allow-hosts:
    description: Hosts that the command may reach, one to a line.
    default: ""
  options:
    description: Other options of "aasm run", one word to a line.
    default: ""
  fail-on-denial:
    description: Fail if a connection or a system call was refused, even if the command succeeded.
    default: "false"
  sign-key:
    description: A private key in PEM, from a secret, to sign the receipt with. The command never sees it.
    default: ""
  artifact-name:
    description: Of the artifact that holds the receipt. It has to be unique in a workflow run.
    default: aasm-receipt
runs:
  using: composite
  steps:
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
      run: |
        AASM_OUTPUT=$(mktemp -d -p "$RUNNER_TEMP")/records
        export AASM_OUTPUT
        echo "records=$AASM_OUTPUT" >>"$GITHUB_OUTPUT"
        # The action may lie in the workspace, where the command could change the script while bash reads it.
        bash -c "$(cat "$GITHUB_ACTION_PATH/../aasm-ci")"
    - if: always()
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ steps.confined.outputs.records }}
