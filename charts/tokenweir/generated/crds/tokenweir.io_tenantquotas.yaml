---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: tenantquotas.tokenweir.io
spec:
  group: tokenweir.io
  names:
    categories:
    - tokenweir
    kind: TenantQuota
    listKind: TenantQuotaList
    plural: tenantquotas
    shortNames:
    - tq
    singular: tenantquota
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.tierName
      name: Tier
      type: string
    - jsonPath: .status.headroom
      name: Headroom
      type: string
    - jsonPath: .status.today.usd
      name: USD Today
      type: number
    - jsonPath: .status.today.requests
      name: Requests
      priority: 1
      type: integer
    - jsonPath: .status.today.refusals
      name: Refused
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
        description: TenantQuota says who a tenant's callers are, and how much they
          may use.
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
            description: spec is the tenant's identities and limits.
            properties:
              keys:
                description: keys are the API keys that identify this tenant.
                items:
                  description: Key is one API key.
                  properties:
                    actsFor:
                      description: |-
                        actsFor makes this the key of a shared front end. It selects, by label, the tenants of
                        this namespace that the key may charge: the one that X-Tokenweir-Tenant names, or that
                        lists the request's user. Other requests are charged to the key's own tenant.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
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
                    expiresAt:
                      description: |-
                        expiresAt is when the key stops working, such as "2027-06-01T00:00:00Z".
                        When absent, it never does.
                      format: date-time
                      pattern: ^2[0-9]{3}-[0-9]{2}-[0-9]{2}T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](Z|[-+](0[0-9]|1[0-4]):[0-5][0-9])$
                      type: string
                    limits:
                      description: limits applies to this key alone, on top of the
                        tenant's.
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
                      description: name identifies the key in status, logs and bills.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-._A-Za-z0-9]*[A-Za-z0-9])?$
                      type: string
                    secretRef:
                      description: secretRef finds the key in a Secret of this namespace.
                        White space around it is ignored.
                      properties:
                        key:
                          description: key is the entry of the Secret that holds the
                            API key.
                          maxLength: 253
                          pattern: ^[-._A-Za-z0-9]+$
                          type: string
                        name:
                          description: name is the Secret's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      required:
                      - key
                      - name
                      type: object
                    sha256:
                      description: |-
                        sha256 is the key's SHA-256 in hex, as `tokenweir key new` prints it.
                        For a random key it is safe to keep in Git.
                      maxLength: 64
                      pattern: ^[0-9a-fA-F]{64}$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of secretRef and sha256
                    rule: has(self.secretRef) != has(self.sha256)
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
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
              serviceAccounts:
                description: |-
                  serviceAccounts identify this tenant by projected tokens with the audience "tokenweir".
                  They are in the tenant's namespace.
                items:
                  description: ServiceAccountReference names a ServiceAccount.
                  properties:
                    name:
                      description: name is the ServiceAccount's name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              suspend:
                description: suspend answers every request of this tenant with 403.
                type: boolean
              tierName:
                description: |-
                  tierName names a QuotaTier in this namespace that supplies the fields left out here.
                  While it does not exist, the tenant is refused.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              timeZone:
                description: |-
                  timeZone is where the tenant's days and months begin, as an IANA name such as
                  Europe/Paris. The default is UTC.
                maxLength: 64
                pattern: ^[A-Z][-+_A-Za-z0-9]*(/[A-Z][-+_A-Za-z0-9]*){0,2}$
                type: string
              users:
                description: users are the people whom a front end's key (see keys.actsFor)
                  charges to this tenant.
                items:
                  maxLength: 254
                  minLength: 1
                  type: string
                maxItems: 1024
                type: array
                x-kubernetes-list-type: set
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
              clientLimits:
                description: |-
                  clientLimits are the effective limits on each user and each session. Their use is not
                  shown here: a caller sees its own at GET /v1/quota.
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
              keys:
                description: keys lists the credentials that have been used.
                items:
                  description: KeyStatus is the use of one credential.
                  properties:
                    lastUsed:
                      description: lastUsed is the time of its latest request, served
                        or refused.
                      format: date-time
                      type: string
                    name:
                      description: name is a key's name, serviceaccount:NAME, or (default)
                        for callers charged by defaultTenant.
                      type: string
                    today:
                      description: today is its use in the tenant's current day. It
                        is absent while there is none.
                      properties:
                        cachedTokens:
                          description: cachedTokens were found in the engine's prefix
                            cache.
                          format: int64
                          type: integer
                        date:
                          description: date is the day, in the tenant's time zone,
                            as 2027-01-31.
                          type: string
                        gpuSeconds:
                          description: gpuSeconds is the share of GPU time.
                          type: number
                        inputTokens:
                          description: inputTokens includes cachedTokens.
                          format: int64
                          type: integer
                        outputTokens:
                          description: outputTokens were generated.
                          format: int64
                          type: integer
                        refusals:
                          description: refusals is the number of requests refused.
                          format: int64
                          type: integer
                        refusedBy:
                          additionalProperties:
                            format: int64
                            type: integer
                          description: refusedBy splits refusals by cause, such as
                            tenant/tokensPerMinute.
                          type: object
                        requests:
                          description: requests were served.
                          format: int64
                          type: integer
                        usd:
                          description: usd is the cost in dollars.
                          type: number
                        wouldRefuse:
                          additionalProperties:
                            format: int64
                            type: integer
                          description: wouldRefuse counts, by cause, the requests
                            that only Observe mode let through.
                          type: object
                      required:
                      - date
                      type: object
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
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
              pools:
                description: pools names, as namespace/name, the pools that serve
                  the tenant.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              sampledAt:
                description: sampledAt is when the use shown last changed.
                format: date-time
                type: string
              today:
                description: today is the tenant's use in its current day. It is absent
                  while there is none.
                properties:
                  cachedTokens:
                    description: cachedTokens were found in the engine's prefix cache.
                    format: int64
                    type: integer
                  date:
                    description: date is the day, in the tenant's time zone, as 2027-01-31.
                    type: string
                  gpuSeconds:
                    description: gpuSeconds is the share of GPU time.
                    type: number
                  inputTokens:
                    description: inputTokens includes cachedTokens.
                    format: int64
                    type: integer
                  outputTokens:
                    description: outputTokens were generated.
                    format: int64
                    type: integer
                  refusals:
                    description: refusals is the number of requests refused.
                    format: int64
                    type: integer
                  refusedBy:
                    additionalProperties:
                      format: int64
                      type: integer
                    description: refusedBy splits refusals by cause, such as tenant/tokensPerMinute.
                    type: object
                  requests:
                    description: requests were served.
                    format: int64
                    type: integer
                  usd:
                    description: usd is the cost in dollars.
                    type: number
                  wouldRefuse:
                    additionalProperties:
                      format: int64
                      type: integer
                    description: wouldRefuse counts, by cause, the requests that only
                      Observe mode let through.
                    type: object
                required:
                - date
                type: object
              unconfirmedPods:
                description: unconfirmedPods names, as namespace/name, up to 50 ready
                  pods that have yet to confirm.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
