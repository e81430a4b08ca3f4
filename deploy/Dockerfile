# One image for every service. From the repository's root:
#   docker build --file deploy/Dockerfile --tag orchestrator .
# With Airflow's provider packages, add: --build-arg PROVIDERS="postgres amazon[aiobotocore]"
FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY orchestrator orchestrator
COPY workers workers
RUN python -m venv /opt/orchestrator \
    && /opt/orchestrator/bin/pip install --no-cache-dir --constraint requirements.lock '.[datadog,otel]'
ARG PROVIDERS=""
RUN set -f; [ -z "$PROVIDERS" ] || UV_NO_CACHE=1 /opt/orchestrator/bin/orchestrator providers add $PROVIDERS

FROM python:3.13-slim
# git is for requirements such as `pkg @ git+https://…`, which a worker installs.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/orchestrator orchestrator
COPY --from=build /opt/orchestrator /opt/orchestrator
ENV PATH=/opt/orchestrator/bin:$PATH \
    ORCHESTRATOR_HOME=/var/lib/orchestrator
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/orchestrator
# tini passes signals on and reaps what tasks leave behind.
ENTRYPOINT ["tini", "--"]
CMD ["orchestrator", "--help"]
