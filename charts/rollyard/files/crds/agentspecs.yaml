---
# Generated from operator/rollyard/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agentspecs.rollyard.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: rollyard.dev
  scope: Namespaced
  names:
    kind: AgentSpec
    plural: agentspecs
    singular: agentspec
    shortNames:
    - rya
    categories:
    - rollyard
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Preset
      type: string
      jsonPath: .spec.preset
      priority: 0
    - name: Model
      type: string
      jsonPath: .spec.model.name
      priority: 0
    - name: Capture
      type: string
      jsonPath: .spec.capture.mode
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        description: An AgentSpec names an agent and its model, for Rollouts and Benchmarks to refer to.
        required:
        - spec
        properties:
          apiVersion:
            type: string
            description: rollyard.dev/v1alpha1
          kind:
            type: string
            description: AgentSpec
          metadata:
            type: object
          spec:
            description: A program that works on tasks, the model behind it, and how its calls are captured.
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
                description: A known agent. `oracle` runs the task's reference solution and `nop` does nothing.
              command:
                items:
                  maxLength: 65536
                  type: string
                maxItems: 256
                minItems: 1
                type: array
                description: Any program. The instruction is on its stdin and in $ROLLYARD_INSTRUCTION_FILE, and
                  $OPENAI_BASE_URL and $ANTHROPIC_BASE_URL point at the sidecar.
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
                description: What the agent is told, with `{{ instruction }}` where the task's instruction goes.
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
                    description: 'The digest of its installed Python dependencies, for each kind of node: x86_64
                      and aarch64.'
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
                description: A toolchain image, whose /toolchain folder is mounted in the sandbox with its bin/
                  on PATH. Without it, a preset uses the chart's toolchain for that preset, or else the agent in
                  the task's image.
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
                      description: 'A literal: nothing in it is expanded. The agent can read it, so it must not
                        be a secret.'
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
                    - message: 'must be the API''s root: remove the route, such as /chat/completions, from its end'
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
                    description: The one header that carries the key. The default is `api-key` for Azure's hosts,
                      `x-api-key` for the engine `anthropic`, and otherwise `Authorization`, in which the key follows
                      `Bearer`.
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
                    description: The proxy through which the server is reached. The sandbox does not get it.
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
                    description: Certificate authorities to trust for the server and the proxy, besides the public
                      ones.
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
                      rule: '(has(self.configMapKeyRef) ? 1 : 0) + (has(self.secretKeyRef) ? 1 : 0) == 1'
                  contextWindow:
                    minimum: 1
                    type: integer
                    description: The model's context length in tokens, for agents that plan around it.
                  sampling:
                    type: object
                    description: Parameters, such as temperature, that override what the agent sends. Each must
                      be one that vLLM, SGLang, llama.cpp, OpenAI or Anthropic takes. A null removes the agent's.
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
                        description: Prompt tokens that it reports as written to its cache. Without it, they cost
                          as much as `input`.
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
                    description: The total time to wait out 429s, 5xx and aborted replies. The agent's clock stops
                      meanwhile.
                    maxLength: 32
                    pattern: ^([0-9]{1,7}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$
                    type: string
                  maxPause:
                    maxLength: 32
                    pattern: ^([0-9]{1,7}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$
                    type: string
                    description: The total time for which a paused vLLM or SGLang stops the agent's clock. By default
                      2h.
                required:
                - name
                - baseURL
                type: object
              capture:
                description: What is recorded of each model call.
                properties:
                  mode:
                    default: Text
                    description: Text records requests and replies. Tokens adds the engine's token ids and logprobs.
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
                    description: With Tokens, how a prompt goes on from an earlier reply. Splice (the default) keeps
                      the ids that were sampled, unless the template would drop earlier reasoning; SpliceAll keeps
                      them even then; Rerender has the engine render each request afresh.
                  onOverflow:
                    enum:
                    - LengthStop
                    - PassThrough
                    type: string
                    description: 'When a request does not fit: LengthStop (the default with Tokens) answers with
                      an empty reply that stopped on length; PassThrough (the default with Text) hands over the
                      error, so the agent can compact.'
                  pins:
                    items:
                      description: A volatile part of the system prompt.
                      properties:
                        name:
                          description: Names the pin in the journal and in errors. It replaces a preset's pin of
                            the same name.
                          maxLength: 63
                          minLength: 1
                          type: string
                        pattern:
                          description: A Python regular expression, in which ^ and $ match at each line, for the
                            text to freeze.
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
                    description: Volatile parts of the system prompt to freeze at their value in the session's first
                      call.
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
                    description: The cost, at `model.price`, after which no further call is taken. The last call
                      may go past it.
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
              message: 'capture.mode Tokens needs a model.engine that returns token ids: vllm, sglang or llamacpp'
              rule: '!(has(self.capture) && self.capture.mode == ''Tokens'') || (has(self.model) && self.model.engine
                in [''vllm'', ''sglang'', ''llamacpp''])'
