# A task image with the system-wide settings that outrank whatever Codex and Claude Code are started with.
ARG TASK_IMAGE
FROM ${TASK_IMAGE}
RUN mkdir /etc/codex /etc/claude-code && echo 'model_reasoning_effort = "low"' >/etc/codex/managed_config.toml \
 && echo '{"permissions": {"ask": ["Bash"]}}' >/etc/claude-code/managed-settings.json
