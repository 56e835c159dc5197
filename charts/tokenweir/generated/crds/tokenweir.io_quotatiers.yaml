---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: quotatiers.tokenweir.io
spec:
  group: tokenweir.io
  names:
    categories:
    - tokenweir
    kind: QuotaTier
    listKind: QuotaTierList
    plural: quotatiers
    shortNames:
    - qt
    singular: quotatier
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.tenants
      name: Tenants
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
          QuotaTier is a plan that the tenants of a namespace share by naming it in tierName.
          Each tenant gets the limits for itself, and may override them field by field.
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
            description: spec is what the tier's tenants get, unless they say otherwise.
            minProperties: 1
            properties:
              limits:
                description: limits applies to the tenant as a whole, over all keys
                  and pools.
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
              maxOutputTokens:
                description: |-
                  maxOutputTokens lowers a request's output bound when that is larger or absent.
                  The smaller of this and the pool's applies. By default there is no such cap.
                maximum: 999999999999999
                minimum: 0
                pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be at least 1
                  rule: 'type(self) == int ? self > 0 : !self.matches(''^[0.]+[kMG]?$'')'
              maxWait:
                description: |-
                  maxWait is the longest that a request waits for quota or capacity before it gets 429.
                  0s refuses at once. The default is the pool's queue.maxWait, and the most is 1h.
                maxLength: 32
                pattern: ^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$
                type: string
                x-kubernetes-validations:
                - message: must be at most 1h
                  rule: duration(self) <= duration('1h')
              mode:
                description: |-
                  mode is Enforce, the default, or Observe, which serves everything and counts
                  what Enforce would have done.
                enum:
                - Enforce
                - Observe
                type: string
              perSession:
                description: |-
                  perSession limits each conversation or agent run, as named by X-Session-Id or the
                  session headers of common clients.
                minProperties: 1
                properties:
                  concurrency:
                    description: |-
                      concurrency is the most requests that one session has open at once.
                      When absent, there is no limit.
                    maximum: 999999999999999
                    minimum: 0
                    pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                    x-kubernetes-int-or-string: true
                  idleTimeout:
                    description: |-
                      idleTimeout is how long after its last request a session is forgotten,
                      from 1s to 168h. The default is 1h.
                    maxLength: 32
                    pattern: ^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,3}$
                    type: string
                    x-kubernetes-validations:
                    - message: must be from 1s to 168h
                      rule: duration(self) >= duration('1s') && duration(self) <=
                        duration('168h')
                  maxRequests:
                    description: maxRequests is the most requests in one session.
                      When absent, there is no limit.
                    maximum: 999999999999999
                    minimum: 0
                    pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                    x-kubernetes-int-or-string: true
                  maxTokens:
                    description: maxTokens is the most input plus output tokens in
                      one session. When absent, there is no limit.
                    maximum: 999999999999999
                    minimum: 0
                    pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                    x-kubernetes-int-or-string: true
                  maxUSD:
                    description: |-
                      maxUSD is the most dollars that one session costs. The pool needs pricing.
                      When absent, there is no limit.
                    maximum: 1000000
                    minimum: 0
                    type: number
                  required:
                    description: required refuses requests that name no session. The
                      default is false.
                    type: boolean
                type: object
              perUser:
                description: |-
                  perUser limits each end user, as named by X-User-Id, X-OpenWebUI-User-Email or
                  the request's user field.
                properties:
                  limits:
                    description: limits applies to each user.
                    minProperties: 1
                    properties:
                      concurrency:
                        description: concurrency is the most requests open at once,
                          over all pods.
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
                        description: inputTokensPerMinute is the rate at which the
                          bucket of prompt tokens refills.
                        maximum: 999999999999999
                        minimum: 0
                        pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                        x-kubernetes-int-or-string: true
                      outputTokensPerMinute:
                        description: outputTokensPerMinute is the rate at which the
                          bucket of generated tokens refills.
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
                        description: tokensPerDay is a budget of input plus output
                          tokens that resets at local midnight.
                        maximum: 999999999999999
                        minimum: 0
                        pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                        x-kubernetes-int-or-string: true
                      tokensPerMinute:
                        description: tokensPerMinute is the rate at which the bucket
                          of input plus output tokens refills.
                        maximum: 999999999999999
                        minimum: 0
                        pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                        x-kubernetes-int-or-string: true
                      usdPerDay:
                        description: usdPerDay is a budget of dollars that resets
                          at local midnight. The pool needs pricing.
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
                required:
                - limits
                type: object
              pools:
                description: |-
                  pools are the ModelPools that the tenant may use. The default is every pool in
                  its namespace. A tenant's list replaces its tier's.
                items:
                  description: PoolGrant lets a tenant use a pool.
                  properties:
                    limits:
                      description: limits applies to the tenant's use of this pool,
                        on top of the tenant's own.
                      minProperties: 1
                      properties:
                        concurrency:
                          description: concurrency is the most requests open at once,
                            over all pods.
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
                          description: inputTokensPerMinute is the rate at which the
                            bucket of prompt tokens refills.
                          maximum: 999999999999999
                          minimum: 0
                          pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                          x-kubernetes-int-or-string: true
                        outputTokensPerMinute:
                          description: outputTokensPerMinute is the rate at which
                            the bucket of generated tokens refills.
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
                          description: requestsPerDay is a budget of requests that
                            resets at local midnight.
                          maximum: 999999999999999
                          minimum: 0
                          pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                          x-kubernetes-int-or-string: true
                        requestsPerMinute:
                          description: requestsPerMinute is the rate at which the
                            request bucket refills.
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
                          description: tokensPerDay is a budget of input plus output
                            tokens that resets at local midnight.
                          maximum: 999999999999999
                          minimum: 0
                          pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                          x-kubernetes-int-or-string: true
                        tokensPerMinute:
                          description: tokensPerMinute is the rate at which the bucket
                            of input plus output tokens refills.
                          maximum: 999999999999999
                          minimum: 0
                          pattern: ^[0-9]{1,15}$|^[0-9]{1,6}([.][0-9]{1,3})?[kMG]$
                          x-kubernetes-int-or-string: true
                        usdPerDay:
                          description: usdPerDay is a budget of dollars that resets
                            at local midnight. The pool needs pricing.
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
                    name:
                      description: name is the ModelPool's name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    namespace:
                      description: |-
                        namespace is the ModelPool's namespace. The default is the tenant's own. A pool
                        elsewhere must admit the tenant through its tenantNamespaceSelector.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              priority:
                description: 'priority orders waiting requests: Critical, then Standard
                  (the default), then Batch.'
                enum:
                - Critical
                - Standard
                - Batch
                type: string
              timeZone:
                description: |-
                  timeZone is where the tenant's days and months begin, as an IANA name such as
                  Europe/Paris. The default is UTC.
                maxLength: 64
                pattern: ^[A-Z][-+_A-Za-z0-9]*(/[A-Z][-+_A-Za-z0-9]*){0,2}$
                type: string
              weight:
                description: |-
                  weight is the tenant's share of a busy pod, relative to other waiting tenants
                  of the same priority. The default is 1.
                format: int32
                maximum: 1000
                minimum: 1
                type: integer
            type: object
          status:
            default:
              observedGeneration: -1
            description: status is what the manager last saw.
            properties:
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
              inForce:
                description: |-
                  inForce is true once every ready pod has confirmed the observed generation and brake,
                  even when a problem keeps the object from being Ready.
                type: boolean
              observedBrake:
                description: observedBrake is the value of the tokenweir.io/brake
                  annotation that this status describes.
                type: string
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes; -1 before the first.
                format: int64
                type: integer
              tenants:
                description: tenants is the number of tenants that name the tier.
                format: int32
                type: integer
              unconfirmedPods:
                description: unconfirmedPods names, as namespace/name, up to 50 ready
                  pods that have yet to confirm.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
