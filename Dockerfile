# docker build -t actrec .
# docker run --rm -v "$PWD:/project" --user "$(id -u)" actrec train    (add --gpus all for CUDA)
#
# torch's Linux wheels bring their own CUDA libraries, so one image serves both CPU and GPU.
FROM python:3.11-slim

ENV PATH=/opt/actrec/bin:$PATH
COPY requirements.lock /src/
RUN python -m venv /opt/actrec && pip install --no-cache-dir --requirement /src/requirements.lock
COPY pyproject.toml README.md /src/
COPY conf /src/conf
COPY actrec /src/actrec
COPY hydra_plugins /src/hydra_plugins
RUN pip install --no-cache-dir --no-deps /src
RUN useradd --uid 1000 actrec && install --directory --owner actrec /project

# These hold for any --user, even one with no home or name. Kernels and downloads stay with the cache, between runs.
ENV HOME=/tmp USER=actrec NUMBA_CACHE_DIR=/project/cache/numba
ENV HF_HOME=/project/cache/huggingface TORCH_HOME=/project/cache/torch
USER actrec
WORKDIR /project
ENTRYPOINT ["actrec"]
CMD ["--help"]
