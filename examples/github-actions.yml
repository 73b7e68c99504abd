# Runs each task in a job of its own and keeps the patch. Copy it to .github/workflows/, and set the
# variable LANYARD_SOURCE (the git URL to install Lanyard from) and the secret ANTHROPIC_API_KEY.
name: Lanyard batch

on: workflow_dispatch

permissions:
  contents: read

jobs:
  task:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        task:
          - fix the failing test
          - add type annotations to the public functions
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Lanyard
        env:
          SOURCE: ${{ vars.LANYARD_SOURCE }}
        run: cargo install --locked --git "$SOURCE" lanyard
      - name: Allow user namespaces, for the full fence
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Run the task
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          TASK: ${{ matrix.task }}
        run: |
          lanyard run --worktree=task --rung fenced --format json --max-cost 5 --timeout 40m \
            -- "$TASK" </dev/null >"$RUNNER_TEMP/events.jsonl"
      - name: Collect the patch
        if: ${{ !cancelled() }}
        run: lanyard worktree diff task >"$RUNNER_TEMP/task.patch"
      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: task-${{ strategy.job-index }}
          path: |
            ${{ runner.temp }}/task.patch
            ${{ runner.temp }}/events.jsonl
