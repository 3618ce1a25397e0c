FROM python:3.13-slim

RUN --mount=target=/source pip install --no-cache-dir --constraint /source/constraints.txt "/source[postgres]" \
    && useradd --uid 10001 --create-home counterfoil \
    && install --directory --owner counterfoil --mode 700 /data

USER 10001
ENV COUNTERFOIL_DATA=/data
ENTRYPOINT ["counterfoil"]
