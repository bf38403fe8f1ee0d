# The orchestrator itself, for a host with Docker and no Python 3.11. Trials run inside this same
# container, on the native runtime. docs/environments.md shows how to start it.
ARG BASE=debian:bookworm-slim@sha256:abd67ffcfa541b485a3dff59865ab629aa048a6c613e639d36e7456b0b229241

FROM ${BASE} AS python
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates python3 \
 && rm -rf /var/lib/apt/lists/*

FROM python AS install
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
# For a mirror, and the text of its certificate authority. Neither reaches the final image.
ARG PIP_INDEX_URL
ARG CERTIFICATE
COPY . /source
RUN printf '%s\n' "$CERTIFICATE" >> /etc/ssl/certs/ca-certificates.crt \
 && python3 -m venv /opt/orchestrate \
 && PIP_CERT="${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt}" /opt/orchestrate/bin/pip install --no-cache-dir /source

FROM python
COPY --from=install /opt/orchestrate /opt/orchestrate
# Open to all, so that `--user` can be anyone.
RUN mkdir -m 1777 /cache /runs
ENV PATH=/opt/orchestrate/bin:$PATH ORCHESTRATE_CACHE=/cache HOME=/tmp
USER 65534:65534
WORKDIR /runs
ENTRYPOINT ["orchestrate"]
CMD ["--help"]
