# The task image with files of its own in the folders that a task's go to, and a USER that is not root.
ARG TASK_IMAGE
FROM ${TASK_IMAGE}
RUN useradd --uid 1000 agent && for folder in /tests /solution /logs /setup_files; do \
      mkdir $folder && echo $folder > $folder/given; done && chown -R agent: /app /tests
USER agent
