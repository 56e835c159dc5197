---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: modelpools.tokenweir.io
spec:
  group: tokenweir.io
  names:
    categories:
    - tokenweir
    kind: ModelPool
    listKind: ModelPoolList
    plural: modelpools
    shortNames:
    - mp
    singular: modelpool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.readyPods
      name: Pods
      type: integer
    - jsonPath: .status.capacity.concurrency
      name: Slots
      type: integer
    - jsonPath: .status.capacity.latencySeconds
      name: P95
      type: number
    - jsonPath: .status.capacity.fillRate
      name: Fill Rate
      type: number
    - jsonPath: .status.load.queued
      name: Queued
      type: integer
    - jsonPath: .status.headroom
      name: Headroom
      type: string
    - jsonPath: .status.tenants
      name: Tenants
      priority: 1
      type: integer
    - jsonPath: .status.unprotectedPods
      name: Unprotected
      priority: 1
      type: integer
    - jsonPath: .status.outdatedPods
      name: Outdated
      priority: 1
      type: integer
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
        description: |-
          ModelPool is a set of engine pods that serve one model. Pods join it with the
          label tokenweir.io/pool, whose value is the pool's name.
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
            description: spec configures the pool. Every field is optional.
            properties:
              allowedFields:
                description: |-
                  allowedFields are request fields that are accepted although they can hide cost or jump
                  the queue, such as chat_template, prompt_embeds, previous_response_id, use_beam_search
                  or priority. By default each of them gets a 400 that names it.
                items:
                  maxLength: 64
                  pattern: ^[a-z][a-z0-9_]*$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              cachedInputPercent:
                description: |-
                  cachedInputPercent is how much of the input that the engine found in its prefix
                  cache counts towards token limits. The default is 100.
                format: int32
                maximum: 100
                minimum: 0
                type: integer
              capacity:
                description: capacity tunes how fast requests are let through to the
                  engines.
                properties:
                  borrowBelowPercent:
                    description: |-
                      borrowBelowPercent lets a pod exceed the fill rate while fewer than this share of its
                      slots are busy. 0 never borrows; 100 gives the most throughput. The default is 25, and more,
                      up to safetyPercent, for as long as the engine keeps half of its best speed.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  burstPercent:
                    description: burstPercent is the size of the pool's bucket, as
                      a share of C. The default is 125.
                    format: int32
                    maximum: 1000
                    minimum: 1
                    type: integer
                  concurrencyPerReplica:
                    description: |-
                      concurrencyPerReplica is the number of requests that one engine runs at once.
                      The default is the pod's --max-num-seqs, or else 256.
                    format: int32
                    maximum: 100000
                    minimum: 1
                    type: integer
                  maxRequestsPerSecondPerReplica:
                    description: |-
                      maxRequestsPerSecondPerReplica is a ceiling on each pod's rate, such as
                      `tokenweir calibrate` suggests. By default there is none.
                    maximum: 1000000
                    minimum: 0
                    type: number
                    x-kubernetes-validations:
                    - message: must be at least 0.001; leave it out for no ceiling
                      rule: self >= 0.001
                  safetyPercent:
                    description: safetyPercent is the share of C ÷ T that becomes
                      the fill rate. The default is 75.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                type: object
              defaultTenant:
                description: |-
                  defaultTenant names the TenantQuota in this namespace that pays for callers with
                  no known key. Their credential goes to the engine unchanged. When absent, they get 401.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              limits:
                description: limits applies to all tenants together. Days and months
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
              maxBodyBytes:
                description: |-
                  maxBodyBytes is the largest request body, such as 512Ki or 32Mi. Larger ones get 413.
                  The default is 32Mi.
                maximum: 1073741824
                minimum: 1
                pattern: ^[1-9][0-9]{0,8}$|^[1-9][0-9]{0,5}(k|Ki)$|^[1-9][0-9]{0,2}Mi?$|^1Gi?$
                x-kubernetes-int-or-string: true
              maxOutputTokens:
                description: |-
                  maxOutputTokens lowers a request's output bound when that is larger or absent.
                  By default there is no such cap.
                maximum: 999999999999999
                minimum: 0
                pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be at least 1
                  rule: 'type(self) == int ? self > 0 : !self.matches(''^[0.]+[kMG]?$'')'
              mode:
                description: |-
                  mode is Enforce, the default, or Observe, which serves everything and counts
                  what Enforce would have done.
                enum:
                - Enforce
                - Observe
                type: string
              onStoreOutage:
                description: |-
                  onStoreOutage is what pods do while Redis is away. Degrade, the default, serves from
                  a share of each limit kept in memory. Refuse answers 503.
                enum:
                - Degrade
                - Refuse
                type: string
              passthroughPaths:
                description: |-
                  passthroughPaths are exact paths that are forwarded as they are, with no key checked
                  and nothing metered. By default, a path that tokenweir does not know gets 403.
                items:
                  maxLength: 256
                  pattern: ^/[-A-Za-z0-9._~/:@]*$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              pricing:
                description: |-
                  pricing turns use into dollars. When absent, use is free, and a tenant with
                  a dollar limit is refused on this pool.
                minProperties: 1
                properties:
                  cachedInputPerMillion:
                    description: |-
                      cachedInputPerMillion is the price of a million prompt tokens that the engine found in
                      its prefix cache. The default is inputPerMillion.
                    maximum: 1000000
                    minimum: 0
                    type: number
                  inputPerMillion:
                    description: inputPerMillion is the price of a million prompt
                      tokens. The default is 0.
                    maximum: 1000000
                    minimum: 0
                    type: number
                  outputPerMillion:
                    description: outputPerMillion is the price of a million generated
                      tokens. The default is 0.
                    maximum: 1000000
                    minimum: 0
                    type: number
                  perGPUHour:
                    description: perGPUHour is the price of an hour of one GPU. The
                      default is 0.
                    maximum: 1000000
                    minimum: 0
                    type: number
                type: object
              queue:
                description: queue bounds the requests that wait in each pod for capacity.
                properties:
                  maxLength:
                    description: |-
                      maxLength is the most requests that wait in one pod. A full queue sheds from the
                      tenant that has most in it. The default is 1024.
                    format: int32
                    maximum: 100000
                    minimum: 1
                    type: integer
                  maxWait:
                    description: |-
                      maxWait is the longest that a request waits before it gets 429, unless its tenant
                      sets another. 0s refuses at once. The default is 10s and the most is 1h.
                    maxLength: 32
                    pattern: ^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$
                    type: string
                    x-kubernetes-validations:
                    - message: must be at most 1h
                      rule: duration(self) <= duration('1h')
                type: object
              suspend:
                description: suspend answers every metered request to this pool with
                  503.
                type: boolean
              tenantNamespaceSelector:
                description: |-
                  tenantNamespaceSelector admits tenants of other namespaces, by the namespace's labels.
                  The pool's own namespace is always admitted. When absent, no other is; {} admits all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              tokensPerMediaItem:
                description: |-
                  tokensPerMediaItem is held for each image, audio or video part of a prompt, until
                  the engine reports the true count. The default is 2048.
                format: int32
                maximum: 1000000
                minimum: 1
                type: integer
            type: object
            x-kubernetes-validations:
            - message: a dollar limit needs pricing
              rule: has(self.pricing) || !has(self.limits) || !(has(self.limits.usdPerDay)
                || has(self.limits.usdPerMonth))
          status:
            default:
              observedGeneration: -1
            description: status is what the manager last saw.
            properties:
              advice:
                description: |-
                  advice names a setting to change, when capacity is being wasted or the rule
                  turns requests away while slots stand idle.
                type: string
              capacity:
                description: capacity is the fill rate and what it was derived from.
                properties:
                  burst:
                    description: burst is the size of the pool's bucket, in requests.
                    type: number
                  concurrency:
                    description: concurrency is C, the slots of all ready pods.
                    format: int32
                    type: integer
                  fillRate:
                    description: fillRate is the requests a second that the pool admits.
                    type: number
                  latencySeconds:
                    description: |-
                      latencySeconds is T, the smoothed p95 time from dispatch to last byte.
                      It is absent until there have been enough samples.
                    type: number
                  samples:
                    description: samples is the number of recent requests that latency
                      was measured on.
                    format: int64
                    type: integer
                type: object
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
              load:
                description: load is what the pods are doing.
                properties:
                  busySlots:
                    description: busySlots are running a request.
                    format: int32
                    type: integer
                  queued:
                    description: queued is the number of requests that wait for capacity.
                    format: int32
                    type: integer
                type: object
              observedBrake:
                description: observedBrake is the value of the tokenweir.io/brake
                  annotation that this status describes.
                type: string
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes; -1 before the first.
                format: int64
                type: integer
              outdatedPods:
                description: |-
                  outdatedPods is the number of pods whose limiter is not the one that the manager
                  injects now. They go on enforcing.
                format: int32
                type: integer
              policyVersion:
                description: policyVersion identifies the published policy, as limiters
                  log and report it.
                type: string
              readyPods:
                description: readyPods is the number of ready pods that have a limiter.
                format: int32
                type: integer
              sampledAt:
                description: sampledAt is when the use shown last changed.
                format: date-time
                type: string
              tenants:
                description: tenants is the number of tenants that the pool serves.
                format: int32
                type: integer
              unconfirmedPods:
                description: unconfirmedPods names, as namespace/name, up to 50 ready
                  pods that have yet to confirm.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              unprotectedPods:
                description: |-
                  unprotectedPods is the number of pods that have the pool's label but no limiter, usually
                  because they predate it. They serve without quotas until they are re-created.
                format: int32
                type: integer
            type: object
        type: object
        x-kubernetes-validations:
        - message: the name is used as a label value, so it may have at most 63 characters
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
