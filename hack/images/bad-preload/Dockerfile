# An image in which no dynamically linked program starts: it preloads a library that lacks one of its own.
ARG TASK_IMAGE
FROM ${TASK_IMAGE}
RUN rm /usr/lib/*/libnghttp2.so*
ENV LD_PRELOAD=libcurl.so.4
