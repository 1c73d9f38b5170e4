# docker build -t actrec .
# docker run --rm -v "$PWD:/project" --user "$(id -u)" actrec train    (add --gpus all for CUDA)
#
# docker build --target small -t actrec-small .    (only predicts, with a model of trajectories, on a CPU)
FROM python:3.15-slim AS source
COPY pyproject.toml README.md /src/
COPY conf /src/conf
COPY actrec /src/actrec
COPY hydra_plugins /src/hydra_plugins
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /src

FROM python:3.15-slim AS base
ENV PATH=/opt/actrec/bin:$PATH
RUN python -m venv /opt/actrec && useradd --uid 1000 actrec && install --directory --owner actrec /project

# These hold for any --user, even one with no home or name. Kernels and downloads stay with the cache, between runs.
ENV HOME=/tmp USER=actrec NUMBA_CACHE_DIR=/project/cache/numba
ENV HF_HOME=/project/cache/huggingface TORCH_HOME=/project/cache/torch
WORKDIR /project
ENTRYPOINT ["actrec"]
CMD ["--help"]

FROM base AS small
COPY requirements-small.txt /src/
RUN pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu --no-deps --constraint /src/requirements-small.txt torch \
    && pip install --no-cache-dir --requirement /src/requirements-small.txt
COPY --from=source /wheel /wheel
RUN pip install --no-cache-dir --no-deps /wheel/*.whl
USER actrec

# torch's Linux wheels bring their own CUDA libraries, so this one image serves both CPU and GPU.
FROM base AS full
COPY requirements.lock /src/
RUN pip install --no-cache-dir --requirement /src/requirements.lock
COPY --from=source /wheel /wheel
RUN pip install --no-cache-dir --no-deps /wheel/*.whl
USER actrec
