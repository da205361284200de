---
# Generated from operator/rollyard/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rollouts.rollyard.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: rollyard.dev
  scope: Namespaced
  names:
    kind: Rollout
    plural: rollouts
    singular: rollout
    shortNames:
    - rly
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
    - name: Outcome
      type: string
      jsonPath: .status.outcome
      priority: 0
    - name: Reward
      type: number
      jsonPath: .status.reward
      priority: 0
    - name: Agent
      type: string
      jsonPath: .status.agent
      priority: 0
    - name: Attempt
      type: integer
      jsonPath: .status.attempt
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
        description: A Rollout runs one agent on one task in a sandbox pod, grades it and stores the trajectory.
        required:
        - spec
        properties:
          apiVersion:
            type: string
            description: rollyard.dev/v1alpha1
          kind:
            type: string
            description: Rollout
          metadata:
            type: object
          spec:
            description: One agent on one task. Immutable, except that cancel may become true.
            properties:
              timeouts:
                properties:
                  start:
                    maxLength: 32
                    pattern: ^([0-9]{1,7}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$
                    type: string
                    description: For scheduling, image pulls and quota. Time behind a scheduling gate does not count.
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
                    description: Shared grades in the sandbox, with the agent's services still up. Separate grades
                      in a fresh container that gets only the working directory and the declared artifacts. The
                      default is Shared, unless the task asks for a separate verifier environment.
                  requireFiles:
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    maxItems: 16
                    type: array
                    description: Files in /logs/verifier that prove the tests really ran. A report file that test.sh
                      names is required without being listed.
                  rewardKey:
                    maxLength: 128
                    minLength: 1
                    type: string
                    description: Which key of reward.json is the reward. Without it, the key `reward`, or the only
                      key.
                  doubtful:
                    enum:
                    - Unscored
                    - Count
                    type: string
                    description: For an ending that nobody can be proved to own. Unscored leaves it out of means.
                      Count charges it to the agent, so that a policy gains nothing by provoking doubt. The default
                      is Count in Tokens mode, and otherwise Unscored.
                  keepWorkspace:
                    type: boolean
                    description: Stores every change that the agent made to the sandbox's files, for `rollyard regrade`.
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
                    description: For each resource that it names, this wins over task.toml, which wins over the
                      chart.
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
                      description: A value from a Secret. It goes to the process that the task names, and is redacted
                        from what is stored.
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
                description: Fill ${NAME} in task.toml and in compose files when the pod runs. A task gets only
                  those that it names.
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              agentRef:
                properties:
                  name:
                    description: The object's name, in the same namespace.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - name
                type: object
                description: An AgentSpec. It is copied at the start, and waited for if it does not exist yet.
              agent:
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
                    description: A known agent. `oracle` runs the task's reference solution and `nop` does nothing.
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
                      on PATH. Without it, a preset uses the chart's toolchain for that preset, or else the agent
                      in the task's image.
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
                          description: 'A literal: nothing in it is expanded. The agent can read it, so it must
                            not be a secret.'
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
                        - message: 'must be the API''s root: remove the route, such as /chat/completions, from its
                            end'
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
                          `x-api-key` for the engine `anthropic`, and otherwise `Authorization`, in which the key
                          follows `Bearer`.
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
                        description: Certificate authorities to trust for the server and the proxy, besides the
                          public ones.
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
                            description: Prompt tokens that it reports as written to its cache. Without it, they
                              cost as much as `input`.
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
                        description: The total time to wait out 429s, 5xx and aborted replies. The agent's clock
                          stops meanwhile.
                        maxLength: 32
                        pattern: ^([0-9]{1,7}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$
                        type: string
                      maxPause:
                        maxLength: 32
                        pattern: ^([0-9]{1,7}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$
                        type: string
                        description: The total time for which a paused vLLM or SGLang stops the agent's clock. By
                          default 2h.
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
                        description: With Tokens, how a prompt goes on from an earlier reply. Splice (the default)
                          keeps the ids that were sampled, unless the template would drop earlier reasoning; SpliceAll
                          keeps them even then; Rerender has the engine render each request afresh.
                      onOverflow:
                        enum:
                        - LengthStop
                        - PassThrough
                        type: string
                        description: 'When a request does not fit: LengthStop (the default with Tokens) answers
                          with an empty reply that stopped on length; PassThrough (the default with Text) hands
                          over the error, so the agent can compact.'
                      pins:
                        items:
                          description: A volatile part of the system prompt.
                          properties:
                            name:
                              description: Names the pin in the journal and in errors. It replaces a preset's pin
                                of the same name.
                              maxLength: 63
                              minLength: 1
                              type: string
                            pattern:
                              description: A Python regular expression, in which ^ and $ match at each line, for
                                the text to freeze.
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
                        description: The cost, at `model.price`, after which no further call is taken. The last
                          call may go past it.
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
              task:
                properties:
                  inline:
                    properties:
                      image:
                        description: The sandbox's image, used unchanged.
                        maxLength: 512
                        minLength: 1
                        pattern: ^\S+$
                        type: string
                      instruction:
                        description: What the agent is asked to do.
                        maxLength: 262144
                        minLength: 1
                        type: string
                      files:
                        description: 'Files of a Harbor task folder by relative path: tests/test.sh, solution/solve.sh,
                          task.toml, setup_files/... At most 256 KiB together with the instruction.'
                        maxProperties: 256
                        type: object
                        additionalProperties:
                          maxLength: 262144
                          type: string
                    required:
                    - image
                    - instruction
                    - files
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .files
                      message: files needs tests/test.sh, the task's grader
                      rule: '''tests/test.sh'' in self.files'
                    description: A small task, written out here.
                  dataset:
                    properties:
                      uri:
                        description: A dataset written by `rollyard tasks push`, under a prefix that the chart allows.
                        maxLength: 1024
                        pattern: ^(s3|gs|az)://[^/]+(/.*)?$
                        type: string
                      name:
                        description: The task's name in the dataset.
                        maxLength: 512
                        minLength: 1
                        type: string
                      digest:
                        maxLength: 71
                        pattern: ^sha256:[0-9a-f]{64}$
                        type: string
                        description: Pins one version of the task. Without it, the version at the start is used
                          for every attempt.
                      image:
                        maxLength: 512
                        minLength: 1
                        pattern: ^\S+$
                        type: string
                        description: The image to use if the task names none.
                      verifierImage:
                        maxLength: 512
                        minLength: 1
                        pattern: ^\S+$
                        type: string
                        description: The image to use if the task's separate verifier environment names none.
                      serviceImages:
                        maxProperties: 16
                        type: object
                        description: The images for services of its compose file that have none, by the digests
                          of their builds.
                        additionalProperties:
                          maxLength: 512
                          minLength: 1
                          pattern: ^\S+$
                          type: string
                    required:
                    - uri
                    - name
                    type: object
                    description: A task in object storage.
                type: object
                x-kubernetes-validations:
                - message: set exactly one of inline and dataset
                  rule: '(has(self.inline) ? 1 : 0) + (has(self.dataset) ? 1 : 0) == 1'
                description: What the agent works on.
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
                description: Grades an earlier Rollout's work with this task's tests. The agent is not run.
              cancel:
                type: boolean
                description: Set to true to stop the rollout. Its artifacts are kept.
            required:
            - task
            type: object
            x-kubernetes-validations:
            - message: set exactly one of agentRef and agent
              rule: '(has(self.agentRef) ? 1 : 0) + (has(self.agent) ? 1 : 0) == 1'
            - fieldPath: .agentRef
              message: 'agentRef is immutable: apply it under a new name'
              rule: has(self.agentRef) == has(oldSelf.agentRef) && (!has(self.agentRef) || self.agentRef == oldSelf.agentRef)
            - fieldPath: .agent
              message: 'agent is immutable: apply it under a new name'
              rule: has(self.agent) == has(oldSelf.agent) && (!has(self.agent) || self.agent == oldSelf.agent)
            - fieldPath: .task
              message: 'task is immutable: apply it under a new name'
              rule: has(self.task) == has(oldSelf.task) && (!has(self.task) || self.task == oldSelf.task)
            - fieldPath: .regrade
              message: 'regrade is immutable: apply it under a new name'
              rule: has(self.regrade) == has(oldSelf.regrade) && (!has(self.regrade) || self.regrade == oldSelf.regrade)
            - fieldPath: .timeouts
              message: 'timeouts is immutable: apply it under a new name'
              rule: has(self.timeouts) == has(oldSelf.timeouts) && (!has(self.timeouts) || self.timeouts == oldSelf.timeouts)
            - fieldPath: .grading
              message: 'grading is immutable: apply it under a new name'
              rule: has(self.grading) == has(oldSelf.grading) && (!has(self.grading) || self.grading == oldSelf.grading)
            - fieldPath: .retries
              message: 'retries is immutable: apply it under a new name'
              rule: has(self.retries) == has(oldSelf.retries) && (!has(self.retries) || self.retries == oldSelf.retries)
            - fieldPath: .sandbox
              message: 'sandbox is immutable: apply it under a new name'
              rule: has(self.sandbox) == has(oldSelf.sandbox) && (!has(self.sandbox) || self.sandbox == oldSelf.sandbox)
            - fieldPath: .pod
              message: 'pod is immutable: apply it under a new name'
              rule: has(self.pod) == has(oldSelf.pod) && (!has(self.pod) || self.pod == oldSelf.pod)
            - fieldPath: .tags
              message: 'tags is immutable: apply it under a new name'
              rule: has(self.tags) == has(oldSelf.tags) && (!has(self.tags) || self.tags == oldSelf.tags)
            - fieldPath: .variables
              message: 'variables is immutable: apply it under a new name'
              rule: has(self.variables) == has(oldSelf.variables) && (!has(self.variables) || self.variables ==
                oldSelf.variables)
            - fieldPath: .cancel
              message: 'cancel cannot be taken back: apply it under a new name'
              rule: '!has(oldSelf.cancel) || !oldSelf.cancel || (has(self.cancel) && self.cancel)'
          status:
            description: What happened. Once the phase is Succeeded, Failed or Cancelled, the verdict never changes.
            properties:
              observedGeneration:
                default: -1
                description: The generation of the spec that the operator has seen.
                type: integer
              phase:
                enum:
                - Pending
                - Running
                - Succeeded
                - Failed
                - Cancelled
                type: string
                description: Succeeded means graded, even with a reward of 0. Failed means that there is no reward.
              outcome:
                type: string
                description: 'Why the rollout ended. An open set: readers must tolerate new values.'
              cause:
                type: string
                description: 'Whose doing the outcome is: agent, task, model, system or user, or unknown for a doubtful
                  rollout that is left unscored.'
              message:
                type: string
                description: What is being waited for, or why the rollout ended.
              reward:
                type: number
                description: Absent unless graded.
              rewards:
                type: object
                description: Every key of reward.json.
                additionalProperties:
                  type: number
              score:
                type: number
                description: 'What means count: the reward, or 0 for an ungraded ending that is the agent''s. Absent
                  when unscored.'
              doubt:
                properties:
                  reason:
                    description: One word for what is unproven. An open set.
                    type: string
                  message:
                    description: What was seen, and what to do about it.
                    type: string
                  reward:
                    type: number
                    description: What the grader said, if it ran.
                required:
                - reason
                - message
                type: object
                description: Set when nothing proves whose doing the ending is.
              steps:
                items:
                  properties:
                    name:
                      description: As in task.toml.
                      type: string
                    outcome:
                      type: string
                      description: How the step ended. Absent if it never ran.
                    reward:
                      type: number
                      description: What its tests gave.
                  required:
                  - name
                  type: object
                type: array
                description: Each step of a task that has several.
              contextLimited:
                type: boolean
                description: Whether the main session's last call stopped on length or did not fit, whatever the
                  outcome.
              agent:
                type: string
                description: The agent's name.
              agentSnapshot:
                type: object
                description: The AgentSpec's spec as it was at the start. Every attempt uses it.
                x-kubernetes-preserve-unknown-fields: true
              taskDigest:
                type: string
                description: The version of the task that every attempt uses.
              folderVolumes:
                type: object
                description: By container, the task's folders that are volumes, since its image's user cannot make
                  them.
                additionalProperties:
                  items:
                    type: string
                  type: array
              attempt:
                type: integer
                description: The current attempt, and in the end the one that counted.
              attempts:
                items:
                  properties:
                    number:
                      description: Counts from 1.
                      type: integer
                    podName:
                      description: The attempt's pod.
                      type: string
                    startTime:
                      type: string
                      description: When the attempt was opened.
                    outcome:
                      type: string
                      description: How the attempt ended.
                    message:
                      type: string
                      description: Why it ended so.
                  required:
                  - number
                  - podName
                  type: object
                type: array
                description: Every attempt so far.
              usage:
                properties:
                  calls:
                    default: 0
                    description: Model calls.
                    type: integer
                  inputTokens:
                    type: integer
                    description: Prompt tokens over all calls. Absent if a reply did not report them.
                  outputTokens:
                    type: integer
                    description: Sampled tokens over all calls, reasoning included. Absent if a reply did not report
                      them.
                  cachedTokens:
                    type: integer
                    description: Those of the prompt tokens that the server read from its cache.
                  cost:
                    type: number
                    description: At `model.price`. Absent without one, or if a reply did not report its tokens.
                  unmeteredCalls:
                    default: 0
                    description: Replies that reported no usage.
                    type: integer
                  throttledSeconds:
                    default: 0
                    description: How long the agent's clock was stopped for the model server.
                    type: number
                type: object
                description: What the attempt that counted asked of the model.
              artifacts:
                type: string
                description: The folder in object storage that holds result.json and the attempts.
              startTime:
                type: string
                description: When the first attempt was opened.
              completionTime:
                type: string
                description: When the rollout ended.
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
                description: Ready when Succeeded, Stalled when Failed or Cancelled, and otherwise Reconciling.
            type: object
            default:
              observedGeneration: -1
