FROM python:3.12-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/stream-cp \
    && /opt/stream-cp/bin/pip install --no-cache-dir '.[kafka-python,avro,msk]'

FROM python:3.12-slim
COPY --from=build /opt/stream-cp /opt/stream-cp
# Or each thread keeps the memory that it has freed to itself.
ENV MALLOC_ARENA_MAX=2
# Kernels are compiled for a generic CPU, so that the image runs them on any node as they are.
ENV PATH=/opt/stream-cp/bin:$PATH \
    STREAM_CP_CACHE_DIR=/opt/stream-cp/kernels \
    NUMBA_CPU_NAME=generic \
    PYTHONUNBUFFERED=1
# The demo compiles the kernels that count metrics.
RUN python -c 'from stream_cp.engine import compile_all; compile_all()' \
    && stream-cp demo --seconds 1 --set metrics.listen=127.0.0.1:0 \
    && chmod -R a+rX "$STREAM_CP_CACHE_DIR" \
    && useradd --uid 10001 --no-create-home stream-cp
USER 10001:10001
EXPOSE 9464
ENTRYPOINT ["stream-cp"]
CMD ["run", "-c", "/etc/stream-cp/config.toml", "--set", "metrics.listen=0.0.0.0:9464"]
