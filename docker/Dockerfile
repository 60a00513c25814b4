# From the repository's root: docker build -f docker/Dockerfile -t fedrl:0.1.0 .
FROM python:3.11-slim-bookworm

# KubeRay's health probes may call wget. Debian drops old versions, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/*

# PyPI's torch brings gigabytes of CUDA libraries. For a GPU: --build-arg TORCH_INDEX=https://pypi.org/simple
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN --mount=source=constraints.txt,target=/src/constraints.txt \
    pip install --no-cache-dir --constraint /src/constraints.txt --no-deps --index-url "$TORCH_INDEX" torch
RUN --mount=target=/src \
    pip install --no-cache-dir --constraint /src/constraints.txt /src \
    && pip check

# Without ray_bootstrap_config.yaml, Ray asks the cloud metadata addresses whenever a head starts.
RUN useradd --create-home --uid 1000 --user-group fedrl \
    && echo '{}' > /home/fedrl/ray_bootstrap_config.yaml \
    && install --directory --owner fedrl --group fedrl /runs

# Numba cannot keep its cache beside the installed code, which belongs to root.
ENV HOME=/home/fedrl \
    NUMBA_CACHE_DIR=/home/fedrl/.cache/numba \
    RAY_AUTH_MODE=token \
    RAY_health_check_initial_delay_ms=1000 \
    RAY_health_check_period_ms=1000 \
    RAY_health_check_timeout_ms=2000 \
    RAY_health_check_failure_threshold=3 \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled

USER 1000:1000
WORKDIR /home/fedrl
CMD ["fedrl", "--help"]
