groups:
- name: tokenweir
  rules:
  # A request that does not fit whole is refused, so a spent budget keeps a small remainder.
  - alert: TokenweirBudgetNearlySpent
    expr: |
      max by (scope, tenant, pool, key, limit) (
        tokenweir_limit_used{limit=~".+Per(Day|Month)"} / (tokenweir_limit > 0)
      ) >= 0.8 < 0.99
    labels: {severity: info}
    annotations:
      summary: A budget is 80% spent.
      description: '{{ or $labels.tenant $labels.pool "The cluster" }} has used {{ $value | humanizePercentage }} of {{ $labels.scope }}/{{ $labels.limit }}.'
  - alert: TokenweirBudgetSpent
    expr: |
      max by (scope, tenant, pool, key, limit) (
        tokenweir_limit_used{limit=~".+Per(Day|Month)"} / (tokenweir_limit > 0)
      ) >= 0.99
    labels: {severity: warning}
    annotations:
      summary: A budget is spent.
      description: '{{ or $labels.tenant $labels.pool "The cluster" }} has spent {{ $labels.scope }}/{{ $labels.limit }}. Raise it, or wait for its reset.'
  # A queue alone is no fault: Batch tenants fill it by design.
  - alert: TokenweirPoolSaturated
    expr: |
      sum by (pool) (rate(tokenweir_decisions_total{decision=~"refuse|would_refuse", cause="pool/capacity"}[5m]))
        / sum by (pool) (rate(tokenweir_decisions_total[5m]))
      > 0.01
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: A pool lacks capacity.
      description: '{{ $labels.pool }} has no room for {{ $value | humanizePercentage }} of its requests. Add replicas, or follow the advice in its status.'
  - alert: TokenweirStoreDegraded
    expr: sum by (pool) (tokenweir_store_degraded) > 0
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: Limiters cannot reach Redis.
      description: '{{ $value }} pods of {{ $labels.pool }} refuse requests, or serve from a small local allowance.'
  - alert: TokenweirManagerCannotReadStore
    expr: max(tokenweir_manager_store_up) == 0
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: The manager cannot reach Redis.
      description: Status, budget alerts and fill rates are frozen.
  - alert: TokenweirUsageDropped
    expr: sum by (pool) (increase(tokenweir_store_dropped_total[15m])) > 0
    labels: {severity: warning}
    annotations:
      summary: Usage was lost in a Redis outage.
      description: 'Some requests to {{ $labels.pool }} are missing from budgets and the ledger.'
  - alert: TokenweirUnprotectedPods
    expr: max by (pool) (tokenweir_pool_pods{state="unprotected"}) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Pods serve without a limiter.
      description: '{{ $value }} pods of {{ $labels.pool }} have its label but no limiter. Delete them, so that they are created anew.'
  - alert: TokenweirEngineExposed
    expr: sum by (pool) (tokenweir_engine_exposed) > 0
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: An engine can be reached around its limiter.
      description: 'In {{ $value }} pods of {{ $labels.pool }} the engine answers on the pod''s address. Bind it to 127.0.0.1.'
  - alert: TokenweirPolicyStale
    expr: |
      max by (pool) (tokenweir_pool_pods{state="unconfirmed"}) > 0
        or sum by (pool) (tokenweir_policy_unreadable) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Pods enforce an old policy.
      description: '{{ $value }} pods of {{ $labels.pool }} may still accept a revoked key. See the pool''s conditions.'
  - alert: TokenweirPolicyNearlyFull
    expr: max by (pool) (tokenweir_pool_policy_bytes) / 1048576 > 0.85
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A policy is close to the size of a Secret.
      description: 'The policy of {{ $labels.pool }} fills {{ $value | humanizePercentage }} of 1 MiB. Beyond that, the newest tenants are left out.'
  # Only the leader exports this series.
  - alert: TokenweirManagerDown
    expr: absent(tokenweir_manager_store_up)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No manager is leading, or none can be scraped.
      description: Limiters keep their last policy, but edits do not arrive and new pods may be refused.
