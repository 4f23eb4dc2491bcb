# Any image with a Rust toolchain, a C compiler and static glibc will do.
ARG BUILDER=rust:1-slim-bookworm

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
RUN deploy/make-release --programs /out/bin \
    && mkdir -p /pair/backups /pair/client \
    && for party in p1 p2 p3; do mkdir -p /pair/$party/data /pair/$party/guard; done \
    && rm -r target

FROM scratch
COPY --from=build /out/bin /bin
# A fresh volume takes its owner from the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /pair /pair
USER 65532:65532
ENV PATH=/bin
ENTRYPOINT ["twinsignd"]
