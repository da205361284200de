# $JOB becomes the selector of this release's operator.
groups:
  - name: rollyard
    rules:
      - alert: RollyardHasNoLeader
        expr: absent(rollyard_leader{$JOB} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Rollyard operator is leading
          description: Running pods finish and keep their rewards, but nothing starts or is reported.
      - alert: RollyardReconcilesAreFailing
        expr: sum by (reason) (rate(rollyard_reconcile_errors_total{$JOB}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Reconciles keep failing: {{ $labels.reason }}"
          description: The operator's log names the object and the error.
      - alert: RollyardWatchesKeepFailing
        expr: sum(increase(rollyard_watch_restarts_total{$JOB}[15m])) > 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The operator's watches keep ending or falling silent
          description: It notices changes late, by listing. Check the API server and any proxy before it.
      - alert: RollyardQueueIsBehind
        expr: max(rollyard_queue_depth{$JOB}) > 500
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects are waiting for the operator"
          description: Give the operator more CPU, or lower the Benchmarks' parallelism.
      - alert: RollyardRolloutsAreUnscored
        expr: |
          sum by (namespace, cause) (increase(rollyard_rollouts_total{$JOB, cause=~"task|model|system|unknown"}[30m])) >= 5
          and
          sum by (namespace, cause) (increase(rollyard_rollouts_total{$JOB}[30m]))
            / on (namespace) group_left
          sum by (namespace) (increase(rollyard_rollouts_total{$JOB}[30m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the rollouts in {{ $labels.namespace }} are unscored, with cause {{ $labels.cause }}"
          description: They have no reward. `kubectl get rly` shows each one's outcome.
      - alert: RollyardRolloutsAreNotStarting
        expr: |
          sum by (namespace) (rollyard_rollouts_present{$JOB, phase="Pending"}) > 0
          unless
          sum by (namespace) (rollyard_rollouts_present{$JOB, phase="Running"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Rollouts in {{ $labels.namespace }} are waiting and none is running"
          description: Each one's status.message says what it waits for.
