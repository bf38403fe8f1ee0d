# The image of every environment. `orchestrate build` installs the lock on the host, with the installer
# of the native runtime, and sends the result as `environment/`. So the engine never sees an installer,
# a package cache or a mirror's password, and the base needs nothing but glibc and libstdc++.
ARG BASE=debian:bookworm-slim@sha256:abd67ffcfa541b485a3dff59865ab629aa048a6c613e639d36e7456b0b229241
FROM ${BASE}

# Set first and emptied last, so that `orchestrate clean` knows the layers of a build that was cut off.
ARG BUILD
LABEL orchestrate=environment orchestrate.unfinished=${BUILD}

COPY environment /opt/environment
ENV PATH=/opt/environment/cuda/bin:/opt/environment/bin:/usr/local/bin:/usr/bin:/bin \
    LD_LIBRARY_PATH=/opt/environment/cuda/lib \
    XLA_FLAGS=--xla_gpu_cuda_data_dir=/opt/environment/cuda

# Trials run as whoever starts them, so the proof runs as a user who owns nothing here.
USER 65534:65534
RUN ["python", "-I", "/opt/environment/prove.py"]

LABEL orchestrate.unfinished=""
