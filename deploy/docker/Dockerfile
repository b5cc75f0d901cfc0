# One image for the Prefect server, the Ray head and the GPU workers. Build it from the repository's root:
#   docker build -f deploy/docker/Dockerfile -t groundmill:0.1.0 .
# The compiler, for the CUDA version that the pinned PyTorch was built with.
FROM nvidia/cuda:13.0.3-devel-ubuntu24.04 AS cuda

# PyTorch's wheels bring their own CUDA libraries, so the base needs none.
FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
# Triton compiles at run time, and tini reaps what a killed actor leaves. Debian drops old versions, so none is pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ tini \
    && rm -rf /var/lib/apt/lists/*

# vLLM pins its own PyTorch and transformers.
FROM base AS vllm-environment
ARG VLLM_VERSION=0.35.0
RUN python -m venv /opt/vllm && /opt/vllm/bin/pip install "vllm==${VLLM_VERSION}"

# No venv: KubeRay waits for the head in a login shell, which resets PATH.
FROM base AS dependencies
WORKDIR /source
# The dependencies come first, so that a change of code keeps their layer.
COPY pyproject.toml constraints.txt ./
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
        > requirements.txt \
    && pip install -c constraints.txt -r requirements.txt

# Packing Qwen3.5 needs these. causal-conv1d is compiled against this very PyTorch, which takes no GPU.
FROM dependencies AS kernels
COPY --from=cuda /usr/local/cuda-13.0 /usr/local/cuda
COPY deploy/docker/kernels.txt ./
RUN pip install -c kernels.txt ninja \
    && CAUSAL_CONV1D_FORCE_BUILD=TRUE pip wheel --no-build-isolation --no-deps --wheel-dir /wheels -r kernels.txt

# For machines without GPUs.
FROM dependencies AS groundmill
COPY . .
ARG EXTRAS=ros,zarr
RUN pip install -c constraints.txt ".[${EXTRAS}]" \
    && install -m 755 deploy/docker/start-head /usr/local/bin/

# Unless it finds this file in HOME, Ray's head asks cloud metadata addresses which provider it is on.
ARG USER_ID=1000
RUN useradd --no-log-init --create-home --uid "${USER_ID}" groundmill \
    && echo '{}' > /home/groundmill/ray_bootstrap_config.yaml \
    && install -d -o groundmill -g groundmill /workspace /home/groundmill/.cache
ENV HOME=/home/groundmill \
    AWS_EC2_METADATA_DISABLED=true \
    DO_NOT_TRACK=1 \
    HF_HUB_DISABLE_TELEMETRY=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT=false \
    PYTHONUNBUFFERED=1 \
    RAY_ENABLE_AUTO_CONNECT=0 \
    RAY_USAGE_STATS_ENABLED=0 \
    VLLM_NO_USAGE_STATS=1
USER ${USER_ID}
WORKDIR /workspace
ENTRYPOINT ["tini", "--"]
CMD ["groundmill", "--help"]

# The last stage is what a build without --target gives.
FROM groundmill AS with-vllm
ARG USER_ID=1000
USER root
# vLLM's FlashInfer compiles kernels when it first starts.
COPY --from=cuda /usr/local/cuda-13.0 /usr/local/cuda
ENV PATH=/usr/local/cuda/bin:${PATH}
COPY --from=vllm-environment /opt/vllm /opt/vllm
RUN --mount=from=kernels,source=/wheels,target=/wheels \
    pip install --no-index /wheels/*.whl \
    && python -B -c "import causal_conv1d" \
    && ln -s /opt/vllm/bin/vllm /usr/local/bin/
USER ${USER_ID}
