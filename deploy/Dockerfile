# From the top of the tree: docker build -f deploy/Dockerfile -t pgfan .
FROM debian:12-slim AS build
WORKDIR /src
# A layer of its own, so that a change to the code does not fetch the packages again.
COPY deploy/install-packages deploy/
COPY deploy/packages deploy/packages
RUN deploy/install-packages deploy/packages/build.txt deploy/packages/deb.txt
COPY . .
RUN deploy/build-deb /out

FROM debian:12-slim
COPY --from=build /out /tmp/out
RUN apt-get update \
  && apt-get install -y --no-install-recommends ca-certificates /tmp/out/pgfan_*.deb \
  && rm -rf /tmp/out /var/lib/apt/lists/* \
  && chmod 755 /etc/pgfan
# A number, so that Kubernetes can tell that it is not root.
USER 65534:65534
EXPOSE 6432 9432
# The upstream comes from PGFAN_UPSTREAM or PGFAN_UPSTREAM_FILE.
ENTRYPOINT ["pgfan"]
CMD ["--listen", "*:6432", "--metrics-listen", "*:9432"]
