# The packages that a user's model file asks for, laid over an environment's image.
ARG BASE
FROM ${BASE}
ARG BUILD
LABEL orchestrate=environment orchestrate.unfinished=${BUILD}
COPY environment /opt/overlay
ENV PYTHONPATH=/opt/overlay${PYTHONPATH:+:}${PYTHONPATH}
LABEL orchestrate.unfinished=""
