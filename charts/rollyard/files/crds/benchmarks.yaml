---
# Generated from operator/rollyard/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: benchmarks.rollyard.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: rollyard.dev
  scope: Namespaced
  names:
    kind: Benchmark
    plural: benchmarks
    singular: benchmark
    shortNames:
    - ryb
    categories:
    - rollyard
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
      priority: 0
    - name: Done
      type: integer
      jsonPath: .status.done
      priority: 0
    - name: Total
      type: integer
      jsonPath: .status.total
      priority: 0
    - name: Agent
      type: string
      jsonPath: .status.scores[0].agent
      priority: 0
    - name: Mean
      type: number
      jsonPath: .status.scores[0].meanReward
      priority: 0
    - name: Active
      type: integer
      jsonPath: .status.active
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        type: object
        description: A Benchmark runs agents on a dataset's tasks, several times each, and scores them.
        required:
        - spec
        properties:
          apiVersion:
            type: string
            description: rollyard.dev/v1alpha1
          kind:
            type: string
            description: Benchmark
          metadata:
            type: object
          spec:
            description: Agents on a dataset. Only endpoints, minScored, parallelism, suspend, cancel and the rounds
              change.
            properties:
              dataset:
                properties:
                  uri:
                    description: A dataset written by `rollyard tasks push`, under a prefix that the chart allows.
                    maxLength: 1024
                    pattern: ^(s3|gs|az)://[^/]+(/.*)?$
                    type: string
                  origin:
                    description: Where its tasks came from, for the status and reports. `rollyard run` sets it.
                    properties:
                      url:
                        description: The repository. Nothing is fetched from it.
                        maxLength: 1024
                        type: string
                      ref:
                        maxLength: 256
                        type: string
                        description: The branch or tag that was asked for.
                      path:
                        maxLength: 1024
                        type: string
                        description: The folder that held the tasks.
                      commit:
                        description: The commit's id.
                        maxLength: 64
                        pattern: ^[0-9a-f]+$
                        type: string
                    required:
                    - url
                    - commit
                    type: object
                required:
                - uri
                type: object
                description: Tasks in object storage.
              git:
                properties:
                  url:
                    description: https://, http://, git://, ssh:// or user@host:path. Credentials go in secretRef,
                      never here.
                    maxLength: 1024
                    pattern: ^((https?|git)://[A-Za-z0-9\[][^\s/@]*/|ssh://([A-Za-z0-9_][-\w.]*@)?[A-Za-z0-9\[][^\s/@]*/|[A-Za-z0-9_][-\w.]*@[A-Za-z0-9][-\w.]*:)\S+$
                    type: string
                  ref:
                    maxLength: 256
                    pattern: ^[^-+^\s:*][^\s:*]*$
                    type: string
                    description: A branch, a tag or a whole commit id. Without it, the default branch. It is resolved
                      once.
                  path:
                    maxLength: 1024
                    type: string
                    description: The folder of the repository that holds the tasks. Without it, the root.
                  secretRef:
                    properties:
                      name:
                        description: The object's name, in the same namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                    description: A Secret with `password` (a token) and optionally `username`, or with `identity`
                      (an ssh private key) and `known_hosts`. `ca.crt` adds a certificate authority. Only the importer's
                      pod mounts it.
                required:
                - url
                type: object
                description: Harbor task folders in a git repository, imported at one commit.
              select:
                properties:
                  names:
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 20000
                    minItems: 1
                    type: array
                    description: Exact task names, run in this order. A repeated name runs again, and its scores
                      are pooled. One that the dataset lacks is reported as a broken task.
                  include:
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 256
                    type: array
                    description: Shell patterns. A task's name must match one of them, if there are any.
                  exclude:
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 1024
                    type: array
                    description: Shell patterns. A task's name must match none of them.
                  limit:
                    minimum: 1
                    type: integer
                    description: Keeps the first tasks that can run, in the order of `names` or else sorted by name.
                type: object
                description: Which tasks to run. Without it, all.
              images:
                maxProperties: 4096
                type: object
                description: Environment digest to image, for tasks that have only a Dockerfile.
                additionalProperties:
                  maxLength: 512
                  minLength: 1
                  pattern: ^\S+$
                  type: string
              agentRefs:
                items:
                  properties:
                    name:
                      description: The object's name, in the same namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 16
                type: array
                description: AgentSpecs. They are copied at the start, and waited for if they do not exist yet.
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              agents:
                items:
                  properties:
                    name:
                      description: The agent's name in scores and results.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    spec:
                      description: An AgentSpec's spec, inline.
                      properties:
                        preset:
                          enum:
                          - opencode
                          - mini-swe-agent
                          - claude-code
                          - codex
                          - terminus-2
                          - qwen-code
                          - openhands
                          - oracle
                          - nop
                          type: string
                          description: A known agent. `oracle` runs the task's reference solution and `nop` does
                            nothing.
                        command:
                          items:
                            maxLength: 65536
                            type: string
                          maxItems: 256
                          minItems: 1
                          type: array
                          description: Any program. The instruction is on its stdin and in $ROLLYARD_INSTRUCTION_FILE,
                            and $OPENAI_BASE_URL and $ANTHROPIC_BASE_URL point at the sidecar.
                        args:
                          items:
                            maxLength: 65536
                            type: string
                          maxItems: 256
                          type: array
                          description: More arguments for the preset's program, or for the command.
                        promptTemplate:
                          maxLength: 65536
                          type: string
                          description: What the agent is told, with `{{ instruction }}` where the task's instruction
                            goes.
                        folder:
                          description: Files that appear in the sandbox at $ROLLYARD_AGENT_FOLDER.
                          properties:
                            uri:
                              description: Where its bundles are, under one of the namespace's dataset prefixes.
                              maxLength: 1024
                              pattern: ^(s3|gs|az)://[^/]+(/.*)?$
                              type: string
                            digest:
                              description: Of its files. The result records it.
                              maxLength: 71
                              pattern: ^sha256:[0-9a-f]{64}$
                              type: string
                            packages:
                              maxProperties: 4
                              type: object
                              description: 'The digest of its installed Python dependencies, for each kind of node:
                                x86_64 and aarch64.'
                              additionalProperties:
                                maxLength: 71
                                pattern: ^sha256:[0-9a-f]{64}$
                                type: string
                          required:
                          - uri
                          - digest
                          type: object
                        image:
                          maxLength: 512
                          minLength: 1
                          pattern: ^\S+$
                          type: string
                          description: A toolchain image, whose /toolchain folder is mounted in the sandbox with
                            its bin/ on PATH. Without it, a preset uses the chart's toolchain for that preset, or
                            else the agent in the task's image.
                        env:
                          items:
                            description: A variable in the agent's environment.
                            properties:
                              name:
                                description: The variable's name.
                                maxLength: 256
                                pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                type: string
                              value:
                                default: ''
                                description: 'A literal: nothing in it is expanded. The agent can read it, so it
                                  must not be a secret.'
                                maxLength: 32768
                                type: string
                            required:
                            - name
                            type: object
                          maxItems: 128
                          type: array
                          description: Variables for the agent.
                        model:
                          description: The model server to which the sidecar forwards the agent's calls.
                          properties:
                            name:
                              description: The model's name on the server. Every request is sent for this model.
                              maxLength: 256
                              minLength: 1
                              type: string
                            baseURL:
                              description: The server's API root, such as http://vllm.models:8000/v1.
                              maxLength: 1024
                              pattern: ^https?://[^\s/@]+(/\S*)?$
                              type: string
                              x-kubernetes-validations:
                              - message: 'must be the API''s root: remove the route, such as /chat/completions,
                                  from its end'
                                rule: '!self.matches(''^https?://[^/]+(/[^?]*)?/(chat/completions?|completions|responses|messages)/*$'')'
                            engine:
                              default: openai
                              description: What serves the model. `openai` is any compatible server.
                              enum:
                              - vllm
                              - sglang
                              - llamacpp
                              - openai
                              - anthropic
                              type: string
                            apiKeySecretRef:
                              description: The server's key. Only the capture sidecar holds it.
                              properties:
                                name:
                                  description: A Secret in the same namespace.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                                key:
                                  description: The key within the Secret.
                                  maxLength: 253
                                  pattern: ^[-._a-zA-Z0-9]+$
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                            apiKeyHeader:
                              maxLength: 128
                              pattern: ^[-_A-Za-z0-9]+$
                              type: string
                              description: The one header that carries the key. The default is `api-key` for Azure's
                                hosts, `x-api-key` for the engine `anthropic`, and otherwise `Authorization`, in
                                which the key follows `Bearer`.
                            headers:
                              items:
                                description: A header of every request to the model server.
                                properties:
                                  name:
                                    description: The header's name.
                                    maxLength: 128
                                    pattern: ^[-_A-Za-z0-9]+$
                                    type: string
                                  value:
                                    maxLength: 4096
                                    pattern: ^[ -~]*$
                                    type: string
                                    description: A literal, which anyone who can read the spec sees.
                                  secretKeyRef:
                                    description: A value that only the capture sidecar holds.
                                    properties:
                                      name:
                                        description: A Secret in the same namespace.
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                        type: string
                                      key:
                                        description: The key within the Secret.
                                        maxLength: 253
                                        pattern: ^[-._a-zA-Z0-9]+$
                                        type: string
                                    required:
                                    - name
                                    - key
                                    type: object
                                required:
                                - name
                                type: object
                                x-kubernetes-validations:
                                - message: set exactly one of value and secretKeyRef
                                  rule: '(has(self.value) ? 1 : 0) + (has(self.secretKeyRef) ? 1 : 0) == 1'
                              maxItems: 16
                              type: array
                              description: More headers for every request, such as a gateway's.
                            proxy:
                              description: The proxy through which the server is reached. The sandbox does not get
                                it.
                              properties:
                                url:
                                  description: Such as http://proxy.corp:3128, without credentials.
                                  maxLength: 512
                                  pattern: ^https?://[^\s/@]+/?$
                                  type: string
                                authSecretRef:
                                  description: USER:PASSWORD, for the proxy's basic authentication.
                                  properties:
                                    name:
                                      description: A Secret in the same namespace.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                      type: string
                                    key:
                                      description: The key within the Secret.
                                      maxLength: 253
                                      pattern: ^[-._a-zA-Z0-9]+$
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                              required:
                              - url
                              type: object
                            ca:
                              description: Certificate authorities to trust for the server and the proxy, besides
                                the public ones.
                              properties:
                                configMapKeyRef:
                                  description: From a ConfigMap.
                                  properties:
                                    name:
                                      description: A ConfigMap in the same namespace.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                      type: string
                                    key:
                                      description: The key within the ConfigMap.
                                      maxLength: 253
                                      pattern: ^[-._a-zA-Z0-9]+$
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                                secretKeyRef:
                                  description: From a Secret.
                                  properties:
                                    name:
                                      description: A Secret in the same namespace.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                      type: string
                                    key:
                                      description: The key within the Secret.
                                      maxLength: 253
                                      pattern: ^[-._a-zA-Z0-9]+$
                                      type: string
                                  required:
                                  - name
                                  - key
                                  type: object
                              type: object
                              x-kubernetes-validations:
                              - message: set exactly one of configMapKeyRef and secretKeyRef
                                rule: '(has(self.configMapKeyRef) ? 1 : 0) + (has(self.secretKeyRef) ? 1 : 0) ==
                                  1'
                            contextWindow:
                              minimum: 1
                              type: integer
                              description: The model's context length in tokens, for agents that plan around it.
                            sampling:
                              type: object
                              description: Parameters, such as temperature, that override what the agent sends.
                                Each must be one that vLLM, SGLang, llama.cpp, OpenAI or Anthropic takes. A null
                                removes the agent's.
                              properties:
                                temperature:
                                  description: A number from 0 to 10.
                                  maximum: 10
                                  minimum: 0
                                  nullable: true
                                  pattern: ^a number from 0 to 10, with no quotes or comma$
                                  x-kubernetes-preserve-unknown-fields: true
                                top_p:
                                  description: A number from 0 to 1.
                                  maximum: 1
                                  minimum: 0
                                  nullable: true
                                  pattern: ^a number from 0 to 1, with no quotes or comma$
                                  x-kubernetes-preserve-unknown-fields: true
                                min_p:
                                  description: A number from 0 to 1.
                                  maximum: 1
                                  minimum: 0
                                  nullable: true
                                  pattern: ^a number from 0 to 1, with no quotes or comma$
                                  x-kubernetes-preserve-unknown-fields: true
                                frequency_penalty:
                                  description: A number from -2 to 2.
                                  maximum: 2
                                  minimum: -2
                                  nullable: true
                                  pattern: ^a number from -2 to 2, with no quotes or comma$
                                  x-kubernetes-preserve-unknown-fields: true
                                presence_penalty:
                                  description: A number from -2 to 2.
                                  maximum: 2
                                  minimum: -2
                                  nullable: true
                                  pattern: ^a number from -2 to 2, with no quotes or comma$
                                  x-kubernetes-preserve-unknown-fields: true
                                repetition_penalty:
                                  description: A number from 0 up.
                                  minimum: 0
                                  nullable: true
                                  pattern: ^a number from 0 up, with no quotes or comma$
                                  x-kubernetes-preserve-unknown-fields: true
                                repeat_penalty:
                                  description: A number from 0 up.
                                  minimum: 0
                                  nullable: true
                                  pattern: ^a number from 0 up, with no quotes or comma$
                                  x-kubernetes-preserve-unknown-fields: true
                                top_k:
                                  description: A whole number from -1 up.
                                  minimum: -1
                                  nullable: true
                                  pattern: ^a whole number from -1 up, with no quotes or comma$
                                  x-kubernetes-preserve-unknown-fields: true
                                max_tokens:
                                  description: A whole number from -1 up.
                                  minimum: -1
                                  nullable: true
                                  pattern: ^a whole number from -1 up, with no quotes or comma$
                                  x-kubernetes-preserve-unknown-fields: true
                                max_completion_tokens:
                                  description: A whole number from -1 up.
                                  minimum: -1
                                  nullable: true
                                  pattern: ^a whole number from -1 up, with no quotes or comma$
                                  x-kubernetes-preserve-unknown-fields: true
                                max_output_tokens:
                                  description: A whole number from -1 up.
                                  minimum: -1
                                  nullable: true
                                  pattern: ^a whole number from -1 up, with no quotes or comma$
                                  x-kubernetes-preserve-unknown-fields: true
                                seed:
                                  description: A whole number.
                                  nullable: true
                                  pattern: ^a whole number, with no quotes or comma$
                                  x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-preserve-unknown-fields: true
                            extraBody:
                              type: object
                              description: Merged into every request to the server. Any other parameter goes here.
                              x-kubernetes-preserve-unknown-fields: true
                            price:
                              description: Gives each rollout a `usage.cost`. Without it the cost is unknown.
                              properties:
                                input:
                                  description: Prompt tokens that the server did not take from its cache.
                                  maximum: 1000000000.0
                                  minimum: 0
                                  type: number
                                cachedInput:
                                  maximum: 1000000000.0
                                  minimum: 0
                                  type: number
                                  description: Prompt tokens that it did. Without it, they cost as much as `input`.
                                cacheWrite:
                                  maximum: 1000000000.0
                                  minimum: 0
                                  type: number
                                  description: Prompt tokens that it reports as written to its cache. Without it,
                                    they cost as much as `input`.
                                output:
                                  description: Sampled tokens, reasoning included.
                                  maximum: 1000000000.0
                                  minimum: 0
                                  type: number
                              required:
                              - input
                              - output
                              type: object
                            retryFor:
                              default: 10m
                              description: The total time to wait out 429s, 5xx and aborted replies. The agent's
                                clock stops meanwhile.
                              maxLength: 32
                              pattern: ^([0-9]{1,7}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$
                              type: string
                            maxPause:
                              maxLength: 32
                              pattern: ^([0-9]{1,7}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$
                              type: string
                              description: The total time for which a paused vLLM or SGLang stops the agent's clock.
                                By default 2h.
                          required:
                          - name
                          - baseURL
                          type: object
                        capture:
                          description: What is recorded of each model call.
                          properties:
                            mode:
                              default: Text
                              description: Text records requests and replies. Tokens adds the engine's token ids
                                and logprobs.
                              enum:
                              - Text
                              - Tokens
                              type: string
                            continuation:
                              enum:
                              - Splice
                              - SpliceAll
                              - Rerender
                              type: string
                              description: With Tokens, how a prompt goes on from an earlier reply. Splice (the
                                default) keeps the ids that were sampled, unless the template would drop earlier
                                reasoning; SpliceAll keeps them even then; Rerender has the engine render each request
                                afresh.
                            onOverflow:
                              enum:
                              - LengthStop
                              - PassThrough
                              type: string
                              description: 'When a request does not fit: LengthStop (the default with Tokens) answers
                                with an empty reply that stopped on length; PassThrough (the default with Text)
                                hands over the error, so the agent can compact.'
                            pins:
                              items:
                                description: A volatile part of the system prompt.
                                properties:
                                  name:
                                    description: Names the pin in the journal and in errors. It replaces a preset's
                                      pin of the same name.
                                    maxLength: 63
                                    minLength: 1
                                    type: string
                                  pattern:
                                    description: A Python regular expression, in which ^ and $ match at each line,
                                      for the text to freeze.
                                    maxLength: 512
                                    minLength: 1
                                    type: string
                                  required:
                                    default: false
                                    description: End as CaptureFailed if the pattern never matches.
                                    type: boolean
                                required:
                                - name
                                - pattern
                                type: object
                              maxItems: 16
                              type: array
                              description: Volatile parts of the system prompt to freeze at their value in the session's
                                first call.
                            presetPins:
                              default: true
                              description: Whether the preset's own pins apply.
                              type: boolean
                          type: object
                        limits:
                          description: The agent is stopped and graded, as BudgetExceeded, when it asks for more.
                          properties:
                            maxCalls:
                              minimum: 1
                              type: integer
                              description: The most model calls that the agent may make.
                            maxTotalOutputTokens:
                              minimum: 1
                              type: integer
                              description: The most output tokens over all calls.
                            maxCost:
                              exclusiveMinimum: true
                              type: number
                              description: The cost, at `model.price`, after which no further call is taken. The
                                last call may go past it.
                              minimum: 0
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of preset and command
                        rule: '(has(self.preset) ? 1 : 0) + (has(self.command) ? 1 : 0) == 1'
                      - fieldPath: .limits
                        message: limits.maxCost needs model.price
                        rule: '!has(self.limits) || !has(self.limits.maxCost) || (has(self.model) && has(self.model.price))'
                      - fieldPath: .model
                        message: this preset needs a model
                        rule: '!has(self.preset) || self.preset in [''oracle'', ''nop''] || has(self.model)'
                      - fieldPath: .capture
                        message: 'capture.mode Tokens needs a model.engine that returns token ids: vllm, sglang
                          or llamacpp'
                        rule: '!(has(self.capture) && self.capture.mode == ''Tokens'') || (has(self.model) && self.model.engine
                          in [''vllm'', ''sglang'', ''llamacpp''])'
                  required:
                  - name
                  - spec
                  type: object
                maxItems: 16
                type: array
                description: Agents written out here.
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              endpoints:
                maxProperties: 32
                type: object
                description: By agent's name, where its model is served now. It applies to every attempt that starts
                  afterwards.
                additionalProperties:
                  properties:
                    baseURL:
                      maxLength: 1024
                      pattern: ^https?://[^\s/@]+(/\S*)?$
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be the API''s root: remove the route, such as /chat/completions, from its
                          end'
                        rule: '!self.matches(''^https?://[^/]+(/[^?]*)?/(chat/completions?|completions|responses|messages)/*$'')'
                      description: The server's API root, in place of the agent's `model.baseURL`.
                    apiKeySecretRef:
                      description: The server's key. Without it, the agent's own key is sent.
                      properties:
                        name:
                          description: A Secret in the same namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        key:
                          description: The key within the Secret.
                          maxLength: 253
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                      required:
                      - name
                      - key
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: set baseURL, apiKeySecretRef or both
                    rule: has(self.baseURL) || has(self.apiKeySecretRef)
              rolloutsPerTask:
                default: 1
                description: How often each agent runs on each task.
                maximum: 1000000
                minimum: 1
                type: integer
              template:
                properties:
                  metadata:
                    properties:
                      labels:
                        maxProperties: 64
                        type: object
                        x-kubernetes-validations:
                        - message: keys under rollyard.dev/ belong to the operator
                          rule: self.all(key, !key.startsWith('rollyard.dev/'))
                        description: Added to each Rollout. Keys under rollyard.dev/ are refused.
                        additionalProperties:
                          type: string
                      annotations:
                        maxProperties: 64
                        type: object
                        x-kubernetes-validations:
                        - message: keys under rollyard.dev/ belong to the operator
                          rule: self.all(key, !key.startsWith('rollyard.dev/'))
                        description: Added to each Rollout. Keys under rollyard.dev/ are refused.
                        additionalProperties:
                          type: string
                    type: object
                    description: Each Rollout's labels and annotations.
                  spec:
                    description: Each Rollout's spec, without its agent and task.
                    properties:
                      timeouts:
                        properties:
                          start:
                            maxLength: 32
                            pattern: ^([0-9]{1,7}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$
                            type: string
                            description: For scheduling, image pulls and quota. Time behind a scheduling gate does
                              not count.
                          agent:
                            maxLength: 32
                            pattern: ^([0-9]{1,7}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$
                            type: string
                            description: For the agent. Its clock stops while the model server is being waited out.
                          grading:
                            maxLength: 32
                            pattern: ^([0-9]{1,7}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$
                            type: string
                            description: For tests/test.sh.
                        type: object
                        description: Time limits. They win over task.toml, which wins over the chart.
                      grading:
                        properties:
                          isolation:
                            enum:
                            - Shared
                            - Separate
                            type: string
                            description: Shared grades in the sandbox, with the agent's services still up. Separate
                              grades in a fresh container that gets only the working directory and the declared
                              artifacts. The default is Shared, unless the task asks for a separate verifier environment.
                          requireFiles:
                            items:
                              maxLength: 1024
                              minLength: 1
                              type: string
                            maxItems: 16
                            type: array
                            description: Files in /logs/verifier that prove the tests really ran. A report file
                              that test.sh names is required without being listed.
                          rewardKey:
                            maxLength: 128
                            minLength: 1
                            type: string
                            description: Which key of reward.json is the reward. Without it, the key `reward`, or
                              the only key.
                          doubtful:
                            enum:
                            - Unscored
                            - Count
                            type: string
                            description: For an ending that nobody can be proved to own. Unscored leaves it out
                              of means. Count charges it to the agent, so that a policy gains nothing by provoking
                              doubt. The default is Count in Tokens mode, and otherwise Unscored.
                          keepWorkspace:
                            type: boolean
                            description: Stores every change that the agent made to the sandbox's files, for `rollyard
                              regrade`.
                        type: object
                        description: How the agent's work is graded.
                      retries:
                        maximum: 20
                        minimum: 0
                        type: integer
                        description: Further attempts after an outcome that is retried. The chart's default is 2.
                      sandbox:
                        properties:
                          resources:
                            properties:
                              requests:
                                maxProperties: 16
                                type: object
                                description: What the scheduler reserves.
                                additionalProperties:
                                  pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[numkMGTPE]|[eE][0-9]+)?$
                                  x-kubernetes-int-or-string: true
                              limits:
                                maxProperties: 16
                                type: object
                                description: What the container may use.
                                additionalProperties:
                                  pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[numkMGTPE]|[eE][0-9]+)?$
                                  x-kubernetes-int-or-string: true
                            type: object
                            description: For each resource that it names, this wins over task.toml, which wins over
                              the chart.
                        type: object
                        description: The container in which the agent works.
                      pod:
                        properties:
                          nodeSelector:
                            maxProperties: 64
                            type: object
                            description: As in a pod's spec.
                            additionalProperties:
                              maxLength: 1024
                              type: string
                          tolerations:
                            items:
                              properties:
                                key:
                                  maxLength: 1024
                                  type: string
                                  description: The taint's key.
                                operator:
                                  enum:
                                  - Exists
                                  - Equal
                                  type: string
                                  description: How the value is compared.
                                value:
                                  maxLength: 1024
                                  type: string
                                  description: The taint's value.
                                effect:
                                  enum:
                                  - ''
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                                  type: string
                                  description: The taint's effect.
                                tolerationSeconds:
                                  type: integer
                                  description: How long a NoExecute taint is tolerated.
                              type: object
                            maxItems: 64
                            type: array
                            description: As in a pod's spec.
                          affinity:
                            type: object
                            description: As in a pod's spec.
                            x-kubernetes-preserve-unknown-fields: true
                          labels:
                            maxProperties: 64
                            type: object
                            x-kubernetes-validations:
                            - message: keys under rollyard.dev/ belong to the operator
                              rule: self.all(key, !key.startsWith('rollyard.dev/'))
                            description: Added to the pod. Keys under rollyard.dev/ are refused.
                            additionalProperties:
                              type: string
                          annotations:
                            maxProperties: 64
                            type: object
                            x-kubernetes-validations:
                            - message: keys under rollyard.dev/ belong to the operator
                              rule: self.all(key, !key.startsWith('rollyard.dev/'))
                            description: Added to the pod. Keys under rollyard.dev/ are refused.
                            additionalProperties:
                              type: string
                          runtimeClassName:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                            description: A RuntimeClass, such as gVisor's or Kata's.
                          priorityClassName:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                            description: As in a pod's spec.
                          imagePullSecrets:
                            items:
                              properties:
                                name:
                                  description: The object's name, in the same namespace.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 16
                            type: array
                            description: Secrets for pulling the task's and the toolchain's images.
                        type: object
                        description: Where and how the pod is scheduled.
                      tags:
                        maxProperties: 64
                        type: object
                        description: Echoed into the result and every exported row.
                        additionalProperties:
                          maxLength: 1024
                          type: string
                      variables:
                        items:
                          properties:
                            name:
                              description: The NAME of the task's ${NAME}.
                              maxLength: 128
                              pattern: ^[A-Za-z_][-.A-Za-z0-9_]*$
                              type: string
                            value:
                              maxLength: 4096
                              pattern: ^[^\x00]*$
                              type: string
                              description: A value that is no secret. It shows in the pod's spec.
                            secretKeyRef:
                              description: A value from a Secret. It goes to the process that the task names, and
                                is redacted from what is stored.
                              properties:
                                name:
                                  description: A Secret in the same namespace.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                                key:
                                  description: The key within the Secret.
                                  maxLength: 253
                                  pattern: ^[-._a-zA-Z0-9]+$
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of value and secretKeyRef
                            rule: '(has(self.value) ? 1 : 0) + (has(self.secretKeyRef) ? 1 : 0) == 1'
                        maxItems: 64
                        type: array
                        description: Fill ${NAME} in task.toml and in compose files when the pod runs. A task gets
                          only those that it names.
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    type: object
                type: object
                description: What the Rollouts have in common.
              regrade:
                properties:
                  source:
                    description: The `status.artifacts` of an earlier run in this namespace, which kept its workspace.
                    maxLength: 1024
                    pattern: ^(s3|gs|az)://[^/]+(/.*)?$
                    type: string
                required:
                - source
                type: object
                description: Grades an earlier Benchmark's work with these tasks' tests. The agents and rolloutsPerTask
                  must be its own, and no agent is run.
              haltAfter:
                default: 10
                description: No more rollouts of an agent are started once this many in a row end unscored with
                  one outcome, as with a wrong key or a missing image. Raising retryRound resumes. 0 never halts.
                minimum: 0
                type: integer
              minScored:
                maximum: 1
                minimum: 0
                type: number
                description: The share of each agent's slots, from 0 to 1, that must be scored for the Benchmark
                  to succeed and be Ready. Whatever it is, each agent needs one scored rollout.
              parallelism:
                default: 16
                description: The most Rollouts that may be unfinished at once. Lowering it stops none that have
                  started.
                minimum: 1
                type: integer
              suspend:
                type: boolean
                description: While true, no Rollout is started. One that is created suspended resolves nothing until
                  resumed.
              cancel:
                type: boolean
                description: Set to true to stop every Rollout. Results and artifacts are kept.
              retryRound:
                maximum: 1000000
                minimum: 0
                type: integer
                description: Raise it to run again the slots that were lost to the cluster or the model server,
                  with the same agents and tasks. Earlier results are kept.
              redrawRound:
                maximum: 1000000
                minimum: 1
                type: integer
                description: The retry round that also runs the unscored slots whose ending the agent may have caused.
                  Their first results still count, and the report gives the mean with the new ones beside that.
            type: object
            x-kubernetes-validations:
            - message: set exactly one of dataset and git
              rule: '(has(self.dataset) ? 1 : 0) + (has(self.git) ? 1 : 0) == 1'
            - message: name at least one agent in agentRefs or agents
              rule: (has(self.agentRefs) && size(self.agentRefs) > 0) || (has(self.agents) && size(self.agents)
                > 0)
            - fieldPath: .agents
              message: 'agents and agentRefs share a name: rename the inline agent'
              rule: '!has(self.agentRefs) || !has(self.agents) || self.agents.all(agent, self.agentRefs.all(other,
                other.name != agent.name))'
            - fieldPath: .endpoints
              message: each key of endpoints must name an agent in agentRefs or agents that has a model
              rule: '!has(self.endpoints) || self.endpoints.all(name, (has(self.agentRefs) && self.agentRefs.exists(agent,
                agent.name == name)) || (has(self.agents) && self.agents.exists(agent, agent.name == name && has(agent.spec.model))))'
            - fieldPath: .dataset
              message: 'dataset is immutable: apply it under a new name'
              rule: has(self.dataset) == has(oldSelf.dataset) && (!has(self.dataset) || self.dataset == oldSelf.dataset)
            - fieldPath: .git
              message: 'git is immutable: apply it under a new name'
              rule: has(self.git) == has(oldSelf.git) && (!has(self.git) || self.git == oldSelf.git)
            - fieldPath: .select
              message: 'select is immutable: apply it under a new name'
              rule: has(self.select) == has(oldSelf.select) && (!has(self.select) || self.select == oldSelf.select)
            - fieldPath: .images
              message: 'images is immutable: apply it under a new name'
              rule: has(self.images) == has(oldSelf.images) && (!has(self.images) || self.images == oldSelf.images)
            - fieldPath: .agentRefs
              message: 'agentRefs is immutable: apply it under a new name'
              rule: has(self.agentRefs) == has(oldSelf.agentRefs) && (!has(self.agentRefs) || self.agentRefs ==
                oldSelf.agentRefs)
            - fieldPath: .agents
              message: 'agents is immutable: apply it under a new name'
              rule: has(self.agents) == has(oldSelf.agents) && (!has(self.agents) || self.agents == oldSelf.agents)
            - fieldPath: .rolloutsPerTask
              message: 'rolloutsPerTask is immutable: apply it under a new name'
              rule: has(self.rolloutsPerTask) == has(oldSelf.rolloutsPerTask) && (!has(self.rolloutsPerTask) ||
                self.rolloutsPerTask == oldSelf.rolloutsPerTask)
            - fieldPath: .template
              message: 'template is immutable: apply it under a new name'
              rule: has(self.template) == has(oldSelf.template) && (!has(self.template) || self.template == oldSelf.template)
            - fieldPath: .haltAfter
              message: 'haltAfter is immutable: apply it under a new name'
              rule: has(self.haltAfter) == has(oldSelf.haltAfter) && (!has(self.haltAfter) || self.haltAfter ==
                oldSelf.haltAfter)
            - fieldPath: .regrade
              message: 'regrade is immutable: apply it under a new name'
              rule: has(self.regrade) == has(oldSelf.regrade) && (!has(self.regrade) || self.regrade == oldSelf.regrade)
            - fieldPath: .cancel
              message: 'cancel cannot be taken back: apply it under a new name'
              rule: '!has(oldSelf.cancel) || !oldSelf.cancel || (has(self.cancel) && self.cancel)'
            - fieldPath: .retryRound
              message: retryRound cannot be lowered
              rule: '(has(self.retryRound) ? self.retryRound : 0) >= (has(oldSelf.retryRound) ? oldSelf.retryRound
                : 0)'
            - fieldPath: .retryRound
              message: 'a cancelled Benchmark cannot be retried: apply it under a new name'
              rule: '!has(oldSelf.cancel) || !oldSelf.cancel || (has(self.retryRound) ? self.retryRound : 0) ==
                (has(oldSelf.retryRound) ? oldSelf.retryRound : 0)'
          status:
            description: A summary whose size does not depend on the number of rollouts. The store holds the rest.
            properties:
              observedGeneration:
                default: -1
                description: The generation of the spec that the operator has seen.
                type: integer
              phase:
                enum:
                - Pending
                - Running
                - Suspended
                - Succeeded
                - Failed
                - Cancelled
                type: string
                description: 'Succeeded means that every slot has ended, and enough of each agent''s were scored:
                  see minScored.'
              message:
                type: string
                description: What is being waited for, or how the run ended.
              total:
                type: integer
                description: 'Slots: tasks times agents times rolloutsPerTask. Absent until plan.json is written.'
              done:
                type: integer
                description: Slots that have a result and are not due for a retry.
              active:
                type: integer
                description: Rollouts that have been created and have not ended.
              outcomes:
                type: object
                description: How the done slots ended.
                additionalProperties:
                  type: integer
              scores:
                items:
                  properties:
                    agent:
                      description: The agent's name.
                      type: string
                    scored:
                      default: 0
                      description: 'Rollouts that count: the graded ones, and as 0 the ungraded ones whose cause
                        is the agent.'
                      type: integer
                    unscored:
                      default: 0
                      description: Rollouts that ended ungraded through no fault of the agent, and are left out
                        of the mean.
                      type: integer
                    doubtful:
                      default: 0
                      description: Rollouts whose ending nobody can be proved to own. `grading.doubtful` says whether
                        they are scored.
                      type: integer
                    meanReward:
                      type: number
                      description: The mean reward of the scored rollouts. Absent until there is one.
                    meanRewards:
                      type: object
                      description: The mean of each key of reward.json, over the rollouts that have it. The first
                        32 keys by name.
                      additionalProperties:
                        type: number
                    interval:
                      items:
                        type: number
                      type: array
                      description: The two ends of the mean's 95% interval, with the tasks as the sample. Absent
                        until two are scored.
                    message:
                      type: string
                      description: Why there is no mean, though the tests ran.
                    stderr:
                      type: number
                      description: The standard error, taken over per-task means. Absent until two tasks are scored.
                    lowerBound:
                      type: number
                      description: The mean if every unscored or doubtful rollout had got 0.
                    upperBound:
                      type: number
                      description: The mean if every unscored or doubtful rollout had got 1.
                    passAtK:
                      type: object
                      description: Unbiased pass@k, by k.
                      additionalProperties:
                        type: number
                  required:
                  - agent
                  type: object
                type: array
                description: For each agent.
              tasks:
                type: integer
                description: Selected tasks that can run.
              broken:
                type: integer
                description: Selected tasks that cannot run. They have no slots.
              brokenTasks:
                items:
                  properties:
                    name:
                      description: The task's name.
                      type: string
                    reason:
                      description: Why it cannot run.
                      type: string
                  required:
                  - name
                  - reason
                  type: object
                type: array
                description: The first ten of them. plan.json lists all.
              commit:
                type: string
                description: The commit that a git source was pinned to.
              retryRound:
                type: integer
                description: The round that this status describes.
              minScored:
                type: number
                description: The gate that this status was judged by.
              artifacts:
                type: string
                description: The folder in object storage that holds plan.json and the slots.
              startTime:
                type: string
                description: When plan.json was written.
              completionTime:
                type: string
                description: When the latest round ended.
              conditions:
                items:
                  properties:
                    type:
                      description: Ready, Reconciling or Stalled.
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: One word for why.
                      type: string
                    message:
                      default: ''
                      description: A sentence for why.
                      type: string
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                    observedGeneration:
                      type: integer
                      description: The generation of the spec that this describes.
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                description: Ready when Succeeded, Stalled when Failed or Cancelled, and otherwise Reconciling,
                  unless it is Suspended.
            type: object
            default:
              observedGeneration: -1
