# Debian's Orthanc, which is the one that the tests run against.
FROM debian:bookworm-slim
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends orthanc orthanc-dicomweb \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 10002 --group 10002 --mode 700 /archive
COPY --chmod=644 orthanc.json forward.lua /etc/
USER 10002:10002
VOLUME /archive
EXPOSE 4242 8042
CMD ["/usr/sbin/Orthanc", "/etc/orthanc.json"]
