name: Set up reconciler
description: Installs this version of `reconciler`, which keeps Unity Catalog in step with YAML contracts, on the PATH.

inputs:
  python-version:
    description: The Python to run it on, 3.11 or later.
    default: "3.12"
  constraints:
    description: A pip constraints file that pins its dependencies. Keep it where CODEOWNERS covers it.
    default: ""

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false
    - name: Install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        CONSTRAINTS: ${{ inputs.constraints }}
      # -I keeps a pip.py or a venv.py in the checkout from running with this job's token.
      run: | # zizmor: ignore[github-env] the folder is new, and holds one link
        home=$(mktemp -d "$RUNNER_TEMP/reconciler.XXXXXX")
        "$PYTHON" -I -m venv "$home/venv"
        "$home/venv/bin/python" -I -m pip install --quiet --disable-pip-version-check \
          ${CONSTRAINTS:+--constraint "$CONSTRAINTS"} "$GITHUB_ACTION_PATH"
        mkdir "$home/bin"
        ln -s "$home/venv/bin/reconciler" "$home/bin/reconciler"
        echo "$home/bin" >>"$GITHUB_PATH"
