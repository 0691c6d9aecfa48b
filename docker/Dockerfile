# From the repository's root: docker build --file docker/Dockerfile --tag cxr-triage .
FROM python:3.14-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY migrations migrations
COPY models models
COPY app app
RUN python -m venv /opt/cxr-triage \
    && /opt/cxr-triage/bin/pip install --no-cache-dir ".[postgres,s3]"

FROM python:3.14-slim-bookworm
# `backup` and `restore` run pg_dump and pg_restore. Debian keeps only its newest build of each.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data --shell /usr/sbin/nologin cxr-triage \
    && install --directory --owner 10001 --group 10001 --mode 700 /data /backups
COPY --from=build /opt/cxr-triage /opt/cxr-triage
ENV PATH=/opt/cxr-triage/bin:$PATH CXR_TRIAGE_DATA_DIR=/data
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000 11112
ENTRYPOINT ["cxr-triage"]
CMD ["serve", "--host", "0.0.0.0"]
