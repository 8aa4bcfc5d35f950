# Build from the top of the checkout, with --target cpu (the default), gpu or train:
#   docker build -f docker/Dockerfile -t reconiq:0.1.0 .

# Any Debian-like image with Python 3.11 or later and its venv module.
ARG BASE=python:3.11-slim-bookworm

# The base without its installers' caches, manuals, translations and the C library's character sets.
FROM ${BASE} AS system
RUN rm -rf /var/lib/apt/lists/* /var/cache/* /var/log/* /usr/lib/*/gconv \
        /usr/share/info /usr/share/locale /usr/share/man /usr/share/python-wheels \
        /usr/local/lib/python3*/ensurepip /usr/local/lib/python3*/site-packages/* \
    && find /usr/share/doc -type f ! -name copyright -delete

FROM ${BASE} AS builder
ENV PATH=/opt/reconiq/bin:$PATH
WORKDIR /src
RUN python3 -m venv /opt/reconiq
COPY . .
# Behind a mirror or a proxy, pass its pip.conf and authority as the secrets `pip` and `ca`.
RUN --mount=type=secret,id=pip,target=/etc/pip.conf --mount=type=secret,id=ca \
    pip install --no-cache-dir --constraint constraints.txt ".[cluster]"

FROM builder AS cpu-packages
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends binutils && rm -rf /var/lib/apt/lists/*
RUN pip uninstall --yes pip setuptools \
    && find /opt/reconiq -name __pycache__ -prune -exec rm -r {} + \
    && python docker/shrink.py && python docker/shrink.py --check

# onnxruntime-gpu must replace onnxruntime, since both install the same module.
# Its extras bring CUDA and cuDNN; the host brings the driver.
FROM builder AS gpu-packages
RUN --mount=type=secret,id=pip,target=/etc/pip.conf --mount=type=secret,id=ca \
    version="$(sed -n 's/^onnxruntime==//p' constraints.txt)" \
    && pip uninstall --yes onnxruntime \
    && pip install --no-cache-dir --constraint constraints.txt "onnxruntime-gpu[cuda,cudnn]==${version}" \
    && pip uninstall --yes pip setuptools

FROM builder AS train-packages
RUN --mount=type=secret,id=pip,target=/etc/pip.conf --mount=type=secret,id=ca \
    pip install --no-cache-dir --constraint constraints.txt ".[train]" \
    && pip uninstall --yes pip

# The system is copied into one new layer, because a file that a later layer deletes still takes up room.
FROM scratch AS runtime
# hadolint ignore=DL3067
COPY --from=system / /
LABEL org.opencontainers.image.title=reconiq org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/opt/reconiq/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8
# A new Docker volume takes its owner from the folder that it covers.
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home reconiq \
    && install -d -o reconiq -g reconiq /var/lib/reconiq /var/lib/reconiq/spool /var/lib/reconiq/models
ENV RECONIQ_DATA_DIR=/var/lib/reconiq PYTHONUNBUFFERED=1
WORKDIR /var/lib/reconiq
USER 10001:10001
ENTRYPOINT ["reconiq"]
CMD ["--help"]

FROM runtime AS train
COPY --from=train-packages /opt/reconiq /opt/reconiq
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM runtime AS gpu
COPY --from=gpu-packages /opt/reconiq /opt/reconiq
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility RECONIQ_DEVICE=cuda

FROM runtime AS cpu
COPY --from=cpu-packages /opt/reconiq /opt/reconiq
