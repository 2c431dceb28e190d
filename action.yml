name: Verbena
description: Installs Verbena on a Debian or Ubuntu runner, so that later steps can use `verbena run`.
inputs:
  netns:
    description: Whether to allow the unprivileged user namespaces that --netns needs, which Ubuntu restricts.
    default: "false"
runs:
  using: composite
  steps:
    - uses: actions/setup-go@v5
      with:
        go-version-file: ${{ github.action_path }}/go.mod
        cache: false
    - name: Install
      shell: bash
      run: |
        "$GITHUB_ACTION_PATH/scripts/install" "$RUNNER_TEMP/verbena"
        echo "$RUNNER_TEMP/verbena/bin" >>"$GITHUB_PATH"
        "$RUNNER_TEMP/verbena/bin/verbena" doctor
    - name: Allow user namespaces
      if: inputs.netns == 'true'
      shell: bash
      run: sudo sysctl --ignore --write kernel.apparmor_restrict_unprivileged_userns=0
