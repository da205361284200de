# The task image with an ENTRYPOINT, a USER and a WORKDIR that no task's Dockerfile shows.
ARG TASK_IMAGE
FROM ${TASK_IMAGE}
RUN useradd --uid 1000 --groups staff agent && install -d -o agent /srv/work
USER agent
WORKDIR /srv/work
ENTRYPOINT ["sh", "-c", "echo \"$GREETING from $(id -un)\" >> up; exec \"$@\"", "start"]
