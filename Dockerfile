ARG PYTHON_IMAGE=python:3.11.13-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
WORKDIR /source
COPY pyproject.toml setup.py constraints.txt README.md LICENSE ./
COPY pipeline pipeline
COPY connectors connectors
COPY schedwatch schedwatch
RUN python -m venv --without-pip /opt/schedwatch
# For Amazon MSK with IAM, build with --build-arg EXTRAS='[msk]'.
ARG EXTRAS=
RUN python -m pip --python /opt/schedwatch install --constraint constraints.txt ".$EXTRAS"

FROM ${PYTHON_IMAGE}
COPY --from=build /opt/schedwatch /opt/schedwatch
# The user has no entry in /etc/passwd, so Python finds its home only in this variable.
ENV HOME=/
ENV PATH=/opt/schedwatch/bin:$PATH PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
ENTRYPOINT ["schedwatch"]
CMD ["--help"]
