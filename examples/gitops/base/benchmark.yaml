# The agent is inline, so that the manifest alone says what was measured.
apiVersion: rollyard.dev/v1alpha1
kind: Benchmark
metadata:
  name: regression
spec:
  git:
    url: https://git.example.com/evals/tasks.git
    ref: v1.0.0
    path: tasks
    # secretRef: {name: tasks-repository}
  agents:
    - name: opencode
      spec:
        preset: opencode
        model:
          name: Qwen/Qwen3-8B
          baseURL: http://vllm.models:8000/v1
          engine: vllm
  rolloutsPerTask: 4
  parallelism: 64
  # Not Ready, and so red in Flux and Argo CD, unless this share of each agent's rollouts has a score.
  minScored: 0.95
