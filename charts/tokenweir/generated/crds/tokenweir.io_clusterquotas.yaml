---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clusterquotas.tokenweir.io
spec:
  group: tokenweir.io
  names:
    categories:
    - tokenweir
    kind: ClusterQuota
    listKind: ClusterQuotaList
    plural: clusterquotas
    singular: clusterquota
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.headroom
      name: Headroom
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ClusterQuota limits all tenants on all pools together. There
          is one, named "cluster".
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: spec is the cluster's limits. It may be empty, for an object
              that only carries the brake.
            properties:
              limits:
                description: limits applies to all pools together. Days and months
                  begin in UTC.
                minProperties: 1
                properties:
                  concurrency:
                    description: concurrency is the most requests open at once, over
                      all pods.
                    maximum: 999999999999999
                    minimum: 0
                    pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                    x-kubernetes-int-or-string: true
                  gpuSecondsPerDay:
                    description: |-
                      gpuSecondsPerDay is a budget of GPU time that resets at local midnight. Requests
                      that run together share the time. It stops new requests; running ones finish.
                    maximum: 999999999999999
                    minimum: 0
                    pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                    x-kubernetes-int-or-string: true
                  inputTokensPerMinute:
                    description: inputTokensPerMinute is the rate at which the bucket
                      of prompt tokens refills.
                    maximum: 999999999999999
                    minimum: 0
                    pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                    x-kubernetes-int-or-string: true
                  outputTokensPerMinute:
                    description: outputTokensPerMinute is the rate at which the bucket
                      of generated tokens refills.
                    maximum: 999999999999999
                    minimum: 0
                    pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                    x-kubernetes-int-or-string: true
                  requestBurst:
                    description: |-
                      requestBurst is the size of the request bucket. It needs requestsPerMinute,
                      and defaults to one minute's worth.
                    maximum: 999999999999999
                    minimum: 0
                    pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                    x-kubernetes-int-or-string: true
                  requestsPerDay:
                    description: requestsPerDay is a budget of requests that resets
                      at local midnight.
                    maximum: 999999999999999
                    minimum: 0
                    pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                    x-kubernetes-int-or-string: true
                  requestsPerMinute:
                    description: requestsPerMinute is the rate at which the request
                      bucket refills.
                    maximum: 999999999999999
                    minimum: 0
                    pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                    x-kubernetes-int-or-string: true
                  tokenBurst:
                    description: |-
                      tokenBurst is the size of the tokensPerMinute bucket, and so the largest request
                      that can be served. It needs tokensPerMinute, and defaults to one minute's worth.
                    maximum: 999999999999999
                    minimum: 0
                    pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                    x-kubernetes-int-or-string: true
                  tokensPerDay:
                    description: tokensPerDay is a budget of input plus output tokens
                      that resets at local midnight.
                    maximum: 999999999999999
                    minimum: 0
                    pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                    x-kubernetes-int-or-string: true
                  tokensPerMinute:
                    description: tokensPerMinute is the rate at which the bucket of
                      input plus output tokens refills.
                    maximum: 999999999999999
                    minimum: 0
                    pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                    x-kubernetes-int-or-string: true
                  usdPerDay:
                    description: usdPerDay is a budget of dollars that resets at local
                      midnight. The pool needs pricing.
                    maximum: 1000000
                    minimum: 0
                    type: number
                  usdPerMonth:
                    description: |-
                      usdPerMonth is a budget of dollars that resets at local midnight on the first
                      of the month. The pool needs pricing.
                    maximum: 1000000
                    minimum: 0
                    type: number
                type: object
                x-kubernetes-validations:
                - message: requestBurst needs requestsPerMinute
                  rule: '!has(self.requestBurst) || has(self.requestsPerMinute)'
                - message: tokenBurst needs tokensPerMinute
                  rule: '!has(self.tokenBurst) || has(self.tokensPerMinute)'
              suspend:
                description: suspend answers every metered request to every pool with
                  503.
                type: boolean
            type: object
          status:
            default:
              observedGeneration: -1
            description: status is what the manager last saw.
            properties:
              checkpoints:
                description: |-
                  checkpoints copy the spend of the current day and month, so that the manager
                  can put it back if Redis loses its data.
                items:
                  description: Checkpoint is the spend of one account in Redis.
                  properties:
                    account:
                      description: account is the account's name, such as tenant or
                        key:ci.
                      type: string
                    budgets:
                      description: budgets has an entry for each budget with spend.
                      items:
                        description: BudgetCheckpoint is the spend of one budget.
                        properties:
                          name:
                            description: name is the budget's field, such as usdPerDay.
                              A tenant's spend is counted even where it has no limit.
                            type: string
                          resetAt:
                            description: resetAt is when the period ends.
                            format: date-time
                            type: string
                          spent:
                            description: spent is in requests, tokens, nano-dollars
                              or GPU microseconds.
                            format: int64
                            type: integer
                        required:
                        - name
                        - resetAt
                        - spent
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    epoch:
                      description: epoch identifies the state in Redis that was read.
                        It is a number, kept as text so that no tool rounds it.
                      type: string
                  required:
                  - account
                  - budgets
                  - epoch
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: conditions always holds Ready, and Reconciling, Stalled
                  or Degraded while they are true.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              headroom:
                description: headroom is the tightest limit and what is left of it,
                  such as "12% usdPerDay".
                type: string
              inForce:
                description: |-
                  inForce is true once every ready pod has confirmed the observed generation and brake,
                  even when a problem keeps the object from being Ready.
                type: boolean
              limits:
                description: limits are the effective limits, and the use against
                  each.
                items:
                  description: LimitStatus is one effective limit. Amounts are requests,
                    tokens, dollars or GPU-seconds.
                  properties:
                    held:
                      description: held is what open requests have reserved of a budget,
                        on top of used.
                      type: number
                    limit:
                      description: limit is the most allowed. For a rate it is the
                        size of the bucket.
                      type: number
                    name:
                      description: name is the limit's field, such as tokensPerMinute.
                      type: string
                    refillPerMinute:
                      description: refillPerMinute is a rate's refill, where a burst
                        makes that differ from limit.
                      type: number
                    resetAt:
                      description: resetAt is when a budget resets, or a bucket will
                        be full. It is absent while nothing is used.
                      format: date-time
                      type: string
                    scope:
                      description: 'scope is whose limit this is: key, user, session,
                        tenant, tenantPool, pool or cluster.'
                      type: string
                    since:
                      description: since is when a budget's period began. It is absent
                        while nothing is used.
                      format: date-time
                      type: string
                    subject:
                      description: subject is the key's name, or for tenantPool the
                        pool's namespace/name.
                      type: string
                    used:
                      description: used is what a budget has spent, a bucket lacks,
                        or the requests that are open.
                      type: number
                  required:
                  - limit
                  - name
                  - scope
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              observedBrake:
                description: observedBrake is the value of the tokenweir.io/brake
                  annotation that this status describes.
                type: string
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes; -1 before the first.
                format: int64
                type: integer
              sampledAt:
                description: sampledAt is when the use shown last changed.
                format: date-time
                type: string
              unconfirmedPods:
                description: unconfirmedPods names, as namespace/name, up to 50 ready
                  pods that have yet to confirm.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
        type: object
        x-kubernetes-validations:
        - message: a ClusterQuota must be named cluster
          rule: self.metadata.name == 'cluster'
    served: true
    storage: true
    subresources:
      status: {}
