# From the repository's root:
# docker build -f infra/Dockerfile [--build-arg DEVICE=cuda] [--build-arg TRAIN=1] -t tickertide .
ARG DEVICE=cpu

FROM python:3.12-slim AS cpu
ENV UV_TORCH_BACKEND=cpu

# PyTorch's default build brings CUDA's libraries. Triton compiles its launchers with a C compiler.
FROM python:3.12-slim AS cuda
ENV GPU=1
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*

FROM ${DEVICE} AS build
ARG TRAIN
RUN pip install --no-cache-dir uv && uv venv /opt/tickertide
COPY . /source
RUN --mount=type=cache,target=/root/.cache/uv \
    uv pip install --python /opt/tickertide --link-mode copy --compile-bytecode \
    /source ${GPU:+"/source[gpu]"} ${TRAIN:+"/source[train]"}

FROM ${DEVICE}
COPY --from=build /opt/tickertide /opt/tickertide
RUN useradd --create-home --uid 10001 tickertide
USER 10001
WORKDIR /home/tickertide
ENV PATH=/opt/tickertide/bin:$PATH NUMBA_CACHE_DIR=/home/tickertide/.cache/numba
# Checks the image, and compiles the CPU kernels so that a new container need not.
RUN mkdir -p .local/state/tickertide && tickertide demo > /dev/null
ENTRYPOINT ["tickertide"]
CMD ["demo"]
