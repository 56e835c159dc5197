# Unit tests of the chart's alerts, for `promtool test rules`.
rule_files: [../../charts/tokenweir/files/alerts.yaml]
evaluation_interval: 1m
tests:
- name: budgets warn at 80% and when spent; rates and limits of 0 never do
  interval: 1m
  input_series:
  - {series: 'tokenweir_limit{scope="tenant", tenant="a/t", limit="usdPerDay"}', values: 10x4}
  - {series: 'tokenweir_limit_used{scope="tenant", tenant="a/t", limit="usdPerDay"}', values: 7.9 8 9.95 0 0}
  - {series: 'tokenweir_limit{scope="cluster", limit="usdPerMonth"}', values: 100x4}
  - {series: 'tokenweir_limit_used{scope="cluster", limit="usdPerMonth"}', values: 0 0 0 0 90}
  - {series: 'tokenweir_limit{scope="tenant", tenant="a/t", limit="tokensPerMinute"}', values: 10x4}
  - {series: 'tokenweir_limit_used{scope="tenant", tenant="a/t", limit="tokensPerMinute"}', values: 9 10 9 10 9}
  - {series: 'tokenweir_limit{scope="tenant", tenant="a/none", limit="usdPerDay"}', values: 0x4}
  - {series: 'tokenweir_limit_used{scope="tenant", tenant="a/none", limit="usdPerDay"}', values: 1x4}
  alert_rule_test:
  - {eval_time: 0m, alertname: TokenweirBudgetNearlySpent}
  - eval_time: 1m
    alertname: TokenweirBudgetNearlySpent
    exp_alerts:
    - exp_labels: {severity: info, scope: tenant, tenant: a/t, limit: usdPerDay}
      exp_annotations: {summary: A budget is 80% spent., description: a/t has used 80% of tenant/usdPerDay.}
  - {eval_time: 1m, alertname: TokenweirBudgetSpent}
  - {eval_time: 2m, alertname: TokenweirBudgetNearlySpent}
  - eval_time: 2m
    alertname: TokenweirBudgetSpent
    exp_alerts:
    - exp_labels: {severity: warning, scope: tenant, tenant: a/t, limit: usdPerDay}
      exp_annotations: {summary: A budget is spent., description: 'a/t has spent tenant/usdPerDay. Raise it, or wait for its reset.'}
  - {eval_time: 3m, alertname: TokenweirBudgetSpent}
  - eval_time: 4m
    alertname: TokenweirBudgetNearlySpent
    exp_alerts:
    - exp_labels: {severity: info, scope: cluster, limit: usdPerMonth}
      exp_annotations: {summary: A budget is 80% spent., description: The cluster has used 90% of cluster/usdPerMonth.}

- name: a pool is saturated by lasting refusals for capacity, not by a spike or by quotas
  interval: 1m
  input_series:
  - {series: 'tokenweir_decisions_total{pool="a/full", decision="allow"}', values: 0+90x20}
  - {series: 'tokenweir_decisions_total{pool="a/full", decision="refuse", cause="pool/capacity"}', values: 0+10x20}
  - {series: 'tokenweir_decisions_total{pool="a/calm", decision="refuse", cause="tenant/concurrency"}', values: 0+90x20}
  - {series: 'tokenweir_decisions_total{pool="a/calm", decision="refuse", cause="pool/capacity"}', values: 0x12 500x7}
  alert_rule_test:
  - {eval_time: 9m, alertname: TokenweirPoolSaturated}
  - eval_time: 15m
    alertname: TokenweirPoolSaturated
    exp_alerts:
    - exp_labels: {severity: warning, pool: a/full}
      exp_annotations:
        summary: A pool lacks capacity.
        description: a/full has no room for 10% of its requests. Add replicas, or follow the advice in its status.

- name: a Redis outage
  interval: 1m
  input_series:
  - {series: 'tokenweir_store_degraded{pool="a/p", pod="1"}', values: 0 1 0 1 1 1 0}
  - {series: 'tokenweir_store_degraded{pool="a/p", pod="2"}', values: 0 0 0 1 1 1 0}
  - {series: 'tokenweir_store_dropped_total{pool="a/p", pod="1"}', values: 0 0 0 0 0 7 7}
  - {series: tokenweir_manager_store_up, values: 1 0 1 0 0 0 1}
  alert_rule_test:
  - {eval_time: 1m, alertname: TokenweirStoreDegraded}
  - eval_time: 4m
    alertname: TokenweirStoreDegraded
    exp_alerts:
    - exp_labels: {severity: critical, pool: a/p}
      exp_annotations:
        summary: Limiters cannot reach Redis.
        description: 2 pods of a/p refuse requests, or serve from a small local allowance.
  - {eval_time: 6m, alertname: TokenweirStoreDegraded}
  - {eval_time: 4m, alertname: TokenweirManagerCannotReadStore}
  - eval_time: 5m
    alertname: TokenweirManagerCannotReadStore
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: The manager cannot reach Redis., description: 'Status, budget alerts and fill rates are frozen.'}
  - {eval_time: 4m, alertname: TokenweirUsageDropped}
  - eval_time: 6m
    alertname: TokenweirUsageDropped
    exp_alerts:
    - exp_labels: {severity: warning, pool: a/p}
      exp_annotations: {summary: Usage was lost in a Redis outage., description: Some requests to a/p are missing from budgets and the ledger.}

- name: ways around the limiter
  interval: 1m
  input_series:
  - {series: 'tokenweir_pool_pods{pool="a/p", state="unprotected"}', values: 2x6}
  - {series: 'tokenweir_pool_pods{pool="a/q", state="outdated"}', values: 2x6}
  - {series: 'tokenweir_engine_exposed{pool="a/p", pod="1"}', values: 0 0 0 0 1 1}
  alert_rule_test:
  - {eval_time: 4m, alertname: TokenweirUnprotectedPods}
  - eval_time: 5m
    alertname: TokenweirUnprotectedPods
    exp_alerts:
    - exp_labels: {severity: critical, pool: a/p}
      exp_annotations:
        summary: Pods serve without a limiter.
        description: 2 pods of a/p have its label but no limiter. Delete them, so that they are created anew.
  - {eval_time: 3m, alertname: TokenweirEngineExposed}
  - eval_time: 5m
    alertname: TokenweirEngineExposed
    exp_alerts:
    - exp_labels: {severity: critical, pool: a/p}
      exp_annotations:
        summary: An engine can be reached around its limiter.
        description: In 1 pods of a/p the engine answers on the pod's address. Bind it to 127.0.0.1.

- name: a policy is stale by either side's word, but not during a rollout
  interval: 1m
  input_series:
  - {series: 'tokenweir_pool_pods{pool="a/p", state="unconfirmed"}', values: 3x16}
  - {series: 'tokenweir_pool_pods{pool="a/q", state="unconfirmed"}', values: 0x16}
  - {series: 'tokenweir_policy_unreadable{pool="a/q", pod="1"}', values: 1x16}
  - {series: 'tokenweir_pool_pods{pool="a/rolling", state="unconfirmed"}', values: 0 1 1 0 1 1 0}
  - {series: 'tokenweir_pool_policy_bytes{pool="a/p"}', values: 917504x16}
  - {series: 'tokenweir_pool_policy_bytes{pool="a/q"}', values: 800000x16}
  alert_rule_test:
  - eval_time: 5m
    alertname: TokenweirPolicyStale
    exp_alerts:
    - exp_labels: {severity: warning, pool: a/p}
      exp_annotations: {summary: Pods enforce an old policy., description: 3 pods of a/p may still accept a revoked key. See the pool's conditions.}
    - exp_labels: {severity: warning, pool: a/q}
      exp_annotations: {summary: Pods enforce an old policy., description: 1 pods of a/q may still accept a revoked key. See the pool's conditions.}
  - eval_time: 15m
    alertname: TokenweirPolicyNearlyFull
    exp_alerts:
    - exp_labels: {severity: warning, pool: a/p}
      exp_annotations:
        summary: A policy is close to the size of a Secret.
        description: The policy of a/p fills 87.5% of 1 MiB. Beyond that, the newest tenants are left out.

- name: a change of leader is no outage
  interval: 1m
  input_series:
  - {series: 'tokenweir_manager_store_up{pod="1"}', values: 1 1 stale}
  - {series: 'tokenweir_manager_store_up{pod="2"}', values: _ _ _ 1 1 1 1 1 stale}
  alert_rule_test:
  - {eval_time: 7m, alertname: TokenweirManagerDown}
  - eval_time: 13m
    alertname: TokenweirManagerDown
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No manager is leading, or none can be scraped.
        description: Limiters keep their last policy, but edits do not arrive and new pods may be refused.
